// `qtune db prune`
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/machine/machine.h"
#include "dispatch/plan/records.h"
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

// The candidate that this qtune, on this CPU, could have given that time; or NULL.
static const struct qt_candidate *known_candidate(const struct qt_db_race *race) {
    struct qt_shape shape;
    int64_t n;
    if (!qt_recorded_case(race, &shape, &n) ||
        qt_absurd_in_case(race, &shape, n, &(struct qt_label){""}))
        return NULL;
    const struct qt_candidate *candidate =
        qt_candidate_named(shape.operation, race->times->candidate);
    return candidate && candidate->formats[shape.format] ? candidate : NULL;
}

static bool drops(const struct qt_db_race *race, bool superseded, void *context) {
    const struct rules *rules = context;
    if (race->measured_at < rules->before ||
        (rules->machine && !strcmp(race->machine, rules->machine)))
        return true;
    // What is known or current on another kind of machine cannot be told from here.
    const bool here = !strcmp(race->machine, rules->here.key);
    const struct qt_candidate *candidate = known_candidate(race);
    if (here && (!candidate || (rules->stale && !race->optimized && qt_build_is_optimized())))
        return true;
    // Several builds of llama.cpp may be in use at once.
    if (candidate && candidate->is_handoff)
        return superseded && rules->stale;
    return !(candidate && qt_is_current(candidate, race->times->revision)) &&
           (superseded || (here && rules->stale));
}

static bool find_machine(const struct qt_db_name *machine, void *context) {
    struct rules *rules = context;
    rules->machine_found |= !strcmp(machine->id, rules->machine);
    return true;
}

static bool has_machine(struct qt_db *db, struct rules *rules) {
    return qt_db_machines(db, find_machine, rules) &&
           (rules->machine_found ||
            qt_db_fail(db, "it has no machine %s; `qtune db machines` lists the keys",
                       rules->machine));
}

static bool prune_file(struct qt_db *db, const struct qt_options *options) {
    struct rules rules = {.stale = options->own[STALE], .machine = options->own[MACHINE]};
    if (options->own[OLDER_THAN])
        rules.before =
            qt_db_now() - strtol(options->own[OLDER_THAN], NULL, 10) * MICROSECONDS_PER_DAY;
    struct qt_db_totals totals;
    struct qt_error error;
    if (!qt_this_machine(&rules.here, &error))
        return qt_db_fail(db, "%s", error.text);
    if ((rules.machine && !has_machine(db, &rules)) ||
        !qt_db_prune(db, &(struct qt_pruning){drops, &rules}, &totals))
        return false;
    qt_print_totals(&totals, "removed", options->own[DRY_RUN], options->json);
    return true;
}

static int prune(const struct qt_options *options) {
    const char *age = options->own[OLDER_THAN];
    char *end;
    if (age && (!isdigit((unsigned char)*age) || strtol(age, &end, 10) > MAX_DAYS || *end))
        return qt_usage_error("--older-than: '%s' is not a number of days", age);
    return qt_with_chosen_db(options, options->own[DRY_RUN] ? QT_DB_COPY : QT_DB_UPDATE,
                             prune_file);
}

const struct qt_command qt_db_prune_command = {
    .name = "db prune",
    .usage = "[FILE]",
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
    .max_operands = 1,
    .run = prune,
};
