// `qtune db prune`
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/plan.h"
#include "tuner/cli/output.h"
#include "tuner/database/file.h"
#include "tuner/database/totals.h"

enum { STALE, OLDER_THAN, MACHINE, DRY_RUN };
enum { MAX_DAYS = 100000 };
static const int64_t MICROSECONDS_PER_DAY = INT64_C(86400000000);

struct rules {
    struct qt_machine here;
    bool stale;
    int64_t before;      // as from qt_db_now
    const char *machine; // to remove, or NULL
    bool machine_found;
};

static bool drops(const struct qt_measurement *row, bool superseded, void *context) {
    const struct rules *rules = context;
    if (row->measured_at < rules->before ||
        (rules->machine && !strcmp(row->machine, rules->machine)))
        return true;
    // What is known or current on another kind of machine cannot be told from here.
    const bool here = !strcmp(row->machine, rules->here.key);
    if (here && !qt_planner_knows(row))
        return true;
    // Several builds of llama.cpp may be in use at once.
    if (!strcmp(row->variant, QT_HANDOFF_VECDOT) || !strcmp(row->variant, QT_HANDOFF_HOST))
        return superseded && rules->stale;
    return strcmp(row->revision, qt_variant_revision()) != 0 &&
           (superseded || (here && rules->stale));
}

static bool find_machine(const char *key, const char *name, const char *identity, void *context,
                         struct qt_error *error) {
    (void)name, (void)identity, (void)error;
    struct rules *rules = context;
    rules->machine_found |= !strcmp(key, rules->machine);
    return true;
}

static bool has_machine(struct qt_db *db, struct rules *rules, struct qt_error *error) {
    return qt_db_machines(db, find_machine, rules, error) &&
           (rules->machine_found ||
            qt_fail(error, "the database has no machine %s; `qtune db export` lists the keys",
                    rules->machine));
}

static int prune(const struct qt_options *options) {
    struct rules rules = {.stale = options->own[STALE], .machine = options->own[MACHINE]};
    const char *age = options->own[OLDER_THAN];
    if (age) {
        char *end;
        const long days = strtol(age, &end, 10);
        if (!isdigit((unsigned char)*age) || *end || days > MAX_DAYS)
            return qt_usage_error("--older-than: '%s' is not a number of days", age);
        rules.before = qt_db_now() - days * MICROSECONDS_PER_DAY;
    }

    const bool dry_run = options->own[DRY_RUN];
    struct qt_db *db = qt_open_chosen_db(options, dry_run ? QT_DB_COPY : QT_DB_UPDATE);
    if (!db)
        return QT_EXIT_FAILED;
    const struct qt_pruning pruning = {drops, &rules};
    struct qt_db_totals totals;
    struct qt_error error;
    const bool ok = qt_this_machine(&rules.here, &error) &&
                    (!rules.machine || has_machine(db, &rules, &error)) &&
                    qt_db_prune(db, &pruning, &totals, &error);
    qt_db_close(db);
    if (!ok)
        return qt_error("%s", error.text);
    qt_print_totals(&totals, "removed", dry_run, options->json);
    return QT_EXIT_DONE;
}

const struct qt_command qt_db_prune_command = {
    .name = "db prune",
    .usage = "[--stale] [--older-than DAYS] [--machine KEY] [--dry-run]",
    .summary = "remove rows that are no longer of use",
    .details =
        "Always removed: variants' rows that a newer revision's have replaced, absurd rows,\n"
        "and this machine's rows of variants that this qtune lacks.",
    .own =
        {
            [STALE] = {"stale", NULL,
                       "also this machine's stale rows, and those of replaced hosts"},
            [OLDER_THAN] = {"older-than", "DAYS", "also rows measured longer ago"},
            [MACHINE] = {"machine", "KEY", "also every row of that kind of machine"},
            [DRY_RUN] = {"dry-run", NULL, "only count them"},
        },
    .run = prune,
};
