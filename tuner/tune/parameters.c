#include "tuner/tune/parameters.h"

#include "dispatch/plan/records.h"
#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "tuner/tune/search.h"

#include <string.h>

static const double SECONDS_PER_ENTRANT = 0.04;
enum { USUAL_LEVEL1_BYTES = 32 << 10, USUAL_LEVEL2_BYTES = 1 << 20 }; // where hwloc knows none

struct track {
    struct qt_harness *harness;
    int threads;
    size_t rotation_bytes;
    double deadline;
};

static enum qt_outcome race(void *context, const struct qt_shape *probe, int n,
                            struct qt_results *results) {
    const struct track *track = context;
    if (qt_now() > track->deadline)
        return QT_OUTCOME_OUT_OF_TIME;
    const struct qt_trial trial = {.shape = *probe,
                                   .scale = 1,
                                   .rotation_bytes =
                                       n <= QT_LARGEST_SMALL_BATCH ? track->rotation_bytes : 0,
                                   .n = n,
                                   .threads = track->threads,
                                   .searches = true};
    return qt_harness_measure(track->harness, &trial, results,
                              SECONDS_PER_ENTRANT * results->count);
}

static struct qt_search_site site_of(const struct qt_harness *harness, int threads) {
    const int64_t *caches = harness->machine.core_cache_bytes;
    return (struct qt_search_site){caches[0] > 0 ? caches[0] : USUAL_LEVEL1_BYTES,
                                   caches[1] > 0 ? caches[1] : USUAL_LEVEL2_BYTES, threads,
                                   harness->settings.allowed};
}

enum qt_outcome qt_tune_parameters(struct qt_tuning_db *db, const struct qt_operation *operation,
                                   int threads, size_t rotation_bytes, bool afresh,
                                   double deadline) {
    struct qt_harness *harness = db->harness;
    struct qt_found found = {.operation = operation, .threads = threads};
    snprintf(found.revision, sizeof found.revision, "%s-%x", qt_build_revision(),
             (unsigned)harness->settings.allowed);
    const struct qt_found *stored = qt_found_for(&harness->found, operation, threads);
    if (!operation->parameters || (stored && !afresh && !strcmp(stored->revision, found.revision)))
        return QT_OUTCOME_DONE;

    struct track track = {harness, threads, rotation_bytes, deadline};
    struct qt_search_result result;
    const enum qt_outcome outcome = qt_search_parameters(
        &(struct qt_searching){operation, site_of(harness, threads), race, &track}, &result);
    if (!result.is_quiet)
        return outcome == QT_OUTCOME_OUT_OF_TIME ? QT_OUTCOME_DONE : outcome;

    found.parameters = result.parameters;
    qt_add_found(&harness->found, &found);
    for (int i = 0; i < QT_MAX_PARAMETERS; i++)
        if (result.gains[i])
            qt_note("%s on %d thread%s is %.0f%% faster with %s=%d", operation->name, threads,
                    threads == 1 ? "" : "s", 100 * result.gains[i], operation->parameters[i].name,
                    found.parameters.values[i]);
    struct qt_label subject;
    struct qt_db_finding finding = qt_finding_of(&found, &subject);
    return qt_store_finding(db, &finding) ? QT_OUTCOME_DONE : QT_OUTCOME_ERROR;
}
