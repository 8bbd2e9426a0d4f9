// `qtune db machines`: a line for each kind of machine in a file.
#include <string.h>
#include <time.h>

#include "dispatch/machine/machine.h"
#include "tuner/cli/output.h"
#include "tuner/database/file.h"

struct listing {
    struct qt_db *db;
    struct qt_machine here;
    json_t *machines;
    struct qt_table *table;
    json_int_t races, times, newest; // of the machine at hand
};

static bool count_race(const struct qt_db_race *race, void *context) {
    struct listing *listing = context;
    listing->races++;
    listing->times += race->time_count;
    listing->newest = QT_MAX(listing->newest, race->measured_at);
    return true;
}

static bool list_machine(const struct qt_db_name *machine, void *context) {
    struct listing *l = context;
    l->races = l->times = l->newest = 0;
    if (!qt_db_races(l->db, machine->id, count_race, l))
        return false;
    const bool here = !strcmp(machine->id, l->here.key);
    json_array_append_new(
        l->machines,
        json_pack("{s:s, s:s, s:s, s:b, s:I, s:I, s:o}", "key", machine->id, "name", machine->name,
                  "identity", machine->identity, "here", here, "races", l->races, "measurements",
                  l->times, "measured_at", l->newest ? json_integer(l->newest) : json_null()));
    char date[32] = "-";
    if (l->newest)
        strftime(date, sizeof date, "%F", gmtime(&(time_t){l->newest / 1000000}));
    qt_table_cell(l->table, "%s%s", machine->id, here ? " (this)" : "");
    qt_table_cell(l->table, "%lld", l->races);
    qt_table_cell(l->table, "%lld", l->times);
    qt_table_cell(l->table, "%s", date);
    qt_table_cell(l->table, "%s", machine->identity);
    return true;
}

static bool list_machines(struct qt_db *db, const struct qt_options *options) {
    struct listing listing = {db, .machines = json_array(),
                              .table =
                                  qt_table_new("key|>races|>measurements|last tuned|identity")};
    qt_this_machine(&listing.here, &(struct qt_error){""}); // if that fails, no line is marked
    const bool ok = qt_db_machines(db, list_machine, &listing);
    if (ok && options->json)
        qt_print_json(json_pack("{s:O}", "machines", listing.machines));
    (ok && !options->json ? qt_table_print : qt_table_free)(listing.table);
    json_decref(listing.machines);
    return ok;
}

static int machines(const struct qt_options *options) {
    return qt_with_chosen_db(options, QT_DB_READ, list_machines);
}

const struct qt_command qt_db_machines_command = {
    .name = "db machines",
    .usage = "[FILE]",
    .summary = "list the kinds of machine in a database",
    .max_operands = 1,
    .run = machines,
};
