#include "dispatch/ggml/process/stats.h"

#include "dispatch/ggml/process/process.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *const handoff_names[QT_HANDOFF_COUNT] = {
    [QT_LEFT_FOR_VECDOT] = QT_HANDOFF_VECDOT,     [QT_LEFT_TO_HOST] = QT_HANDOFF_HOST,
    [QT_LEFT_ON_OTHER_BACKEND] = "other_backend", [QT_LEFT_FOR_CALLBACK] = "eval_callback",
    [QT_LEFT_UNSUPPORTED] = "unsupported",        [QT_LEFT_WITHOUT_MEMORY] = "no_memory",
};

// More than any operation has.
enum { MAX_VARIANTS = 256 };

static struct counts {
    struct {
        const struct qt_candidate *variant;
        json_int_t count;
    } runs[MAX_VARIANTS];
    json_int_t taken, handoffs[QT_HANDOFF_COUNT];
    struct {
        json_int_t nodes, outputs, failures;
        double worst;
        struct qt_error first_failure;
    } check;
} by_operation[QT_MAX_OPERATIONS];
static json_int_t refused_packs, failed_allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void qt_count_taken(const struct qt_operation *operation, const struct qt_candidate *variant) {
    struct counts *counts = &by_operation[qt_operation_index(operation)];
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < MAX_VARIANTS - 1 && counts->runs[i].variant && counts->runs[i].variant != variant)
        i++;
    counts->runs[i].variant = variant;
    counts->runs[i].count++;
    counts->taken++;
    pthread_mutex_unlock(&lock);
}

void qt_count_handoffs(const struct qt_handoff_counts *counts) {
    pthread_mutex_lock(&lock);
    for (int operation = 0; operation < QT_MAX_OPERATIONS; operation++)
        for (int reason = 0; reason < QT_HANDOFF_COUNT; reason++)
            by_operation[operation].handoffs[reason] += counts->at[operation][reason];
    pthread_mutex_unlock(&lock);
}

void qt_count_refused_pack(void) {
    pthread_mutex_lock(&lock);
    refused_packs++;
    pthread_mutex_unlock(&lock);
}

void qt_count_failed_allocation(const char *purpose) {
    pthread_mutex_lock(&lock);
    const bool first = !failed_allocations++;
    pthread_mutex_unlock(&lock);
    qt_log(first ? 1 : 2, "out of memory for %s; going on more slowly without", purpose);
}

void qt_count_check(const struct qt_operation *operation, int64_t outputs, int64_t failures,
                    double worst, const char *failure) {
    struct counts *counts = &by_operation[qt_operation_index(operation)];
    pthread_mutex_lock(&lock);
    if (failures && !counts->check.failures) {
        qt_fail(&counts->check.first_failure, "%s", failure);
        qt_log(1, "check failed: %s", failure);
    }
    counts->check.nodes++;
    counts->check.outputs += outputs;
    counts->check.failures += failures;
    counts->check.worst = fmax(counts->check.worst, worst);
    pthread_mutex_unlock(&lock);
}

// `nodes` is the name under which the checked nodes are counted.
static json_t *counts_json(const struct counts *counts, const char *nodes) {
    json_t *variants = json_object(), *reasons = json_object();
    for (size_t i = 0; i < MAX_VARIANTS && counts->runs[i].variant; i++)
        json_object_set_new(variants, counts->runs[i].variant->name,
                            json_integer(counts->runs[i].count));
    json_int_t handed_off = 0;
    for (int i = 0; i < QT_HANDOFF_COUNT; i++) {
        handed_off += counts->handoffs[i];
        if (counts->handoffs[i])
            json_object_set_new(reasons, handoff_names[i], json_integer(counts->handoffs[i]));
    }
    json_t *object = json_pack("{sI sI so so}", "taken", counts->taken, "handed_off", handed_off,
                               "variants", variants, "handoffs", reasons);
    if (qt_process_check_samples())
        json_object_set_new(
            object, "check",
            json_pack("{sI sI sI sf ss?}", nodes, counts->check.nodes, "outputs",
                      counts->check.outputs, "failures", counts->check.failures, "worst",
                      counts->check.worst, "first_failure",
                      counts->check.failures ? counts->check.first_failure.text : NULL));
    return object;
}

// The counts of the first operation also stand at the top level, as they were released.
static json_t *as_json(void) {
    json_t *operations = json_object(), *stats = counts_json(by_operation, "products");
    QT_EACH_OPERATION (operation)
        json_object_set_new(operations, operation->name,
                            counts_json(&by_operation[qt_operation_index(operation)], "nodes"));
    const struct qt_pack_store *packs = qt_process_packs();
    json_object_update_new(stats, json_pack("{sI sI sI sI so}", "packed_bytes",
                                            (json_int_t)packs->peak_bytes, "packed_bytes_at_exit",
                                            (json_int_t)packs->bytes, "refused_packs",
                                            refused_packs, "failed_allocations", failed_allocations,
                                            "operations", operations));
    return stats;
}

// A program may call exit from a signal handler, on a thread that holds the lock.
__attribute__((destructor)) static void write_stats(void) {
    if (!qt_process_engaged() || !*qt_process_settings()->stats)
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    const bool locked = !pthread_mutex_timedlock(&lock, &deadline);
    json_t *stats = as_json();
    if (locked)
        pthread_mutex_unlock(&lock);
    const char *path = qt_process_settings()->stats;
    if (json_dump_file(stats, path, JSON_INDENT(2)))
        qt_log(1, "cannot write QTUNE_STATS to %s: %s", path, strerror(errno));
    json_decref(stats);
}
