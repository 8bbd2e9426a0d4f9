#include "tuner/tune/database.h"

#include "db/path.h"
#include "dispatch/plan/records.h"
#include "tuner/cli/output.h"
#include "tuner/cli/shapes.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_failed(const struct qt_tuning_db *db, const struct qt_candidate *candidate,
                       int format) {
    for (int i = 0; i < db->failure_count; i++)
        if (db->failures[i].candidate == candidate && db->failures[i].format == format)
            return true;
    return false;
}

static struct qt_failure *add_failure(struct qt_tuning_db *db, struct qt_failure failure) {
    db->failures = qt_need(reallocarray(db->failures, db->failure_count + 1, sizeof failure));
    db->failures[db->failure_count] = failure;
    return &db->failures[db->failure_count++];
}

static bool report(const struct qt_tuning_db *db, bool ok) {
    return ok || !qt_error("%s", qt_db_error(db->db));
}

bool qt_tuning_db_open(struct qt_tuning_db *db, struct qt_harness *harness, bool afresh) {
    *db = (struct qt_tuning_db){.harness = harness};
    char *path = harness->settings.db;
    if (!*path && !qt_db_user_path(path))
        return !qt_error("there is no home folder for the database; name one with --db");
    // A file that the dispatcher would refuse is not worth adding to, and stays as it is.
    db->before = qt_harness_planner(harness, !access(path, F_OK));
    const struct qt_races *races = qt_planner_races(db->before);
    if (races->status.fault)
        return !qt_error("%s", races->status.cause.text);
    harness->found = races->found;
    for (int i = 0; !afresh && i < races->failure_count; i++)
        if (!races->failures[i].stale)
            add_failure(db, races->failures[i]);
    return report(db, qt_db_open(path, QT_DB_CREATE, &db->db));
}

void qt_tuning_db_close(struct qt_tuning_db *db) {
    qt_db_close(db->db);
    qt_planner_free(db->before);
    free(db->failures);
}

struct qt_results qt_candidates_of(const struct qt_tuning_db *db, const struct qt_case *c) {
    const struct qt_harness *harness = db->harness;
    const struct qt_shape *shape = &c->target->shape;
    struct qt_results all = {0}, results = {0};
    qt_add_variants(&all, shape, c->n, harness->settings.allowed, qt_host_has_blas(harness));
    // The host's other path may turn out to be its plain one, so it needs that one to work.
    if (qt_peer_runs(harness, harness->host, shape) &&
        !has_failed(db, qt_handoff_of(shape->operation, QT_HOLD_NATIVE), shape->format))
        qt_add_handoffs(&all, shape->operation, harness->host);
    for (int i = 0; i < all.count; i++)
        if (!has_failed(db, all.at[i].subject.candidate, shape->format))
            qt_results_add(&results, all.at[i].subject);
    free(all.at);
    return results;
}

const struct qt_race *qt_race_of(const struct qt_races *races, const struct qt_case *c) {
    int count;
    const struct qt_race *race = qt_races_of(races, &c->target->shape, &count);
    for (; count && (race->n != c->n || race->threads != c->threads); count--)
        race++;
    return count ? race : NULL;
}

bool qt_is_stored(const struct qt_tuning_db *db, const struct qt_case *c) {
    const struct qt_race *race = qt_race_of(qt_planner_races(db->before), c);
    const struct qt_results results = qt_candidates_of(db, c);
    bool has_all = true;
    for (int i = 0; i < results.count && has_all; i++) {
        const struct qt_time *time =
            race ? qt_time_of(race, results.at[i].subject.candidate) : NULL;
        // A race in which the host used no BLAS keeps no time of a stand-in for that.
        has_all = time ? !time->stale : race && results.at[i].subject.candidate->only_for_blas;
    }
    free(results.at);
    return has_all;
}

static struct qt_db_name name_of(const struct qt_machine *machine) {
    return (struct qt_db_name){machine->key, machine->name, machine->identity};
}

static bool host_used_blas(const struct qt_results *results) {
    for (int i = 0; i < results->count; i++)
        if (!strcmp(results->at[i].path, QT_BLAS_PATH))
            return true;
    return false;
}

bool qt_store_race(struct qt_tuning_db *db, const struct qt_case *c,
                   const struct qt_results *results) {
    const struct qt_harness *harness = db->harness;
    const struct qt_shape *shape = &c->target->shape;
    const struct qt_db_name machine = name_of(&harness->machine);
    struct qt_db_name host = {0};
    struct qt_db_time *times = qt_need(calloc(results->count + 1, sizeof *times));
    int count = 0;
    for (int i = 0; i < results->count; i++) {
        const struct qt_result *result = &results->at[i];
        const struct qt_candidate *candidate = result->subject.candidate;
        if (candidate->only_for_blas && !*result->failure && !host_used_blas(results))
            continue; // ggml repacks this weight, and the planner takes such a time for a sign of
                      // BLAS
        const struct qt_peer_info *peer = &harness->peers[result->subject.peer].info;
        if (candidate->is_handoff)
            host = (struct qt_db_name){peer->id, .name = peer->name};
        times[count++] = (struct qt_db_time){
            candidate->name,       candidate->is_handoff ? peer->id : candidate->revision,
            result->seconds,       result->spread,
            result->samples,       *result->failure ? result->failure : NULL,
            result->second_seconds};
        if (!*result->failure)
            continue;
        qt_note("%s failed on %s at n=%d and will not be used: %s", candidate->name,
                qt_shape_title(shape).text, c->n, result->failure);
        strcpy(add_failure(
                   db, (struct qt_failure){shape->operation, shape->format, .candidate = candidate})
                   ->cause,
               result->failure);
    }
    struct qt_db_race race = {.machine = machine.id,
                              .threads = c->threads,
                              .build = qt_build_revision(),
                              .optimized = qt_build_is_optimized(),
                              .host = host.id,
                              .measured_at = qt_db_now(),
                              .busy = qt_disturbed_share(results),
                              .times = times,
                              .time_count = count};
    qt_record_case(shape, c->n, &race);
    const bool ok =
        !results->count || qt_db_store_race(db->db, &race, &machine, host.id ? &host : NULL);
    free(times);
    return report(db, ok);
}

static bool is_another_limit(const struct qt_db_limit *limit, void *context) {
    struct qt_db_limit *wanted = context;
    if (limit->threads == wanted->threads && !strcmp(limit->name, wanted->name))
        wanted->value = limit->value;
    return !wanted->value;
}

bool qt_has_limit(const struct qt_tuning_db *db, const char *name, int threads) {
    struct qt_db_limit wanted = {.name = name, .threads = threads};
    qt_db_limits(db->db, db->harness->machine.key, is_another_limit, &wanted);
    return wanted.value > 0;
}

bool qt_store_limit(struct qt_tuning_db *db, const char *name, int threads, double value) {
    const struct qt_db_name machine = name_of(&db->harness->machine);
    const struct qt_db_limit limit = {machine.id, name, threads, value, qt_db_now()};
    return value <= 0 || report(db, qt_db_store_limit(db->db, &limit, &machine));
}

bool qt_store_finding(struct qt_tuning_db *db, struct qt_db_finding *finding) {
    const struct qt_db_name machine = name_of(&db->harness->machine);
    finding->machine = machine.id;
    finding->measured_at = qt_db_now();
    return report(db, qt_db_store_finding(db->db, finding, &machine));
}
