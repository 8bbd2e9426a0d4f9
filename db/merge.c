#include <stdio.h>

#include "db/connection.h"
#include "db/maintain.h"
#include "db/path.h"
#include "db/schema.h"
#include "db/write.h"

// Without an output, rows are only counted.
struct merge {
    struct qt_db *output;
    struct qt_db_totals totals;
};

static bool take_race(const struct qt_db_race *race, void *context) {
    struct merge *merge = context;
    merge->totals.times += race->time_count;
    return !merge->output || qt_db_add_race(merge->output, race, &merge->totals.changed);
}

static bool take_limit(const struct qt_db_limit *limit, void *context) {
    const struct merge *merge = context;
    return !merge->output || qt_db_add_limit(merge->output, limit);
}

static bool take_finding(const struct qt_db_finding *finding, void *context) {
    const struct merge *merge = context;
    return !merge->output || qt_db_add_finding(merge->output, finding);
}

static bool take_name(const struct qt_db_name *name, void *context) {
    struct merge *merge = context;
    merge->totals.machines += name->identity != NULL;
    return !merge->output || qt_db_add_name(merge->output, name);
}

static bool take_all(struct qt_db *input, struct merge *merge) {
    return qt_db_machines(input, take_name, merge) && qt_db_hosts(input, take_name, merge) &&
           qt_db_limits(input, NULL, take_limit, merge) &&
           qt_db_findings(input, NULL, take_finding, merge) &&
           qt_db_races(input, NULL, take_race, merge);
}

bool qt_db_verify(struct qt_db *db, struct qt_db_totals *totals) {
    struct merge count = {0};
    const bool ok = qt_db_check(db) && take_all(db, &count);
    *totals = count.totals;
    return ok;
}

static bool take_file(const char *path, struct merge *merge) {
    struct qt_db *input;
    const bool ok = qt_db_open(path, QT_DB_READ, &input) && take_all(input, merge);
    if (!ok && *qt_db_error(input))
        snprintf(merge->output->error, sizeof merge->output->error, "%s", qt_db_error(input));
    qt_db_close(input);
    return ok;
}

bool qt_db_merge(const char *output, const char *const *inputs, int count,
                 struct qt_db_totals *totals, struct qt_db **db) {
    // The inputs are checked first, so that a bad one does not leave a new, empty output behind.
    for (int i = 0; i < count; i++) {
        if (qt_same_file(output, inputs[i]))
            continue;
        if (!qt_db_open(inputs[i], QT_DB_READ, db) || !qt_db_verify(*db, totals))
            return false;
        qt_db_close(*db);
    }
    if (!qt_db_open(output, QT_DB_CREATE, db))
        return false;
    struct merge merge = {.output = *db};
    bool ok = qt_db_begin(*db) && qt_db_verify(*db, totals) && qt_db_migrate(*db);
    for (int i = 0; ok && i < count; i++)
        ok = qt_same_file(output, inputs[i]) || take_file(inputs[i], &merge);
    ok = ok && qt_db_verify(*db, totals);
    totals->changed = merge.totals.changed;
    return qt_db_end(*db, ok);
}
