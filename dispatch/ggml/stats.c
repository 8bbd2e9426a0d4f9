#include "dispatch/ggml/stats.h"

#include "dispatch/ggml/process.h"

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

// More than any architecture's registry holds.
enum { MAX_VARIANTS = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const struct qt_matmul_variant *variant;
    json_int_t count;
} runs[MAX_VARIANTS];
static json_int_t taken, handoffs[QT_HANDOFF_COUNT], refused_packs, failed_allocations;
static struct {
    json_int_t products, outputs, failures;
    double worst;
    struct qt_error first_failure;
} check;

void qt_count_taken(const struct qt_matmul_variant *variant) {
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < MAX_VARIANTS - 1 && runs[i].variant && runs[i].variant != variant)
        i++;
    runs[i].variant = variant;
    runs[i].count++;
    taken++;
    pthread_mutex_unlock(&lock);
}

void qt_count_handoffs(const int64_t counts[QT_HANDOFF_COUNT]) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < QT_HANDOFF_COUNT; i++)
        handoffs[i] += counts[i];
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

void qt_count_check(int64_t outputs, int64_t failures, double worst, const char *failure) {
    pthread_mutex_lock(&lock);
    if (failures && !check.failures) {
        qt_fail(&check.first_failure, "%s", failure);
        qt_log(1, "check failed: %s", failure);
    }
    check.products++;
    check.outputs += outputs;
    check.failures += failures;
    check.worst = fmax(check.worst, worst);
    pthread_mutex_unlock(&lock);
}

static json_t *as_json(void) {
    json_t *variants = json_object(), *reasons = json_object();
    for (size_t i = 0; i < MAX_VARIANTS && runs[i].variant; i++)
        json_object_set_new(variants, runs[i].variant->name, json_integer(runs[i].count));
    json_int_t handed_off = 0;
    for (int i = 0; i < QT_HANDOFF_COUNT; i++) {
        handed_off += handoffs[i];
        if (handoffs[i])
            json_object_set_new(reasons, handoff_names[i], json_integer(handoffs[i]));
    }
    struct qt_packs *packs = qt_process_packs();
    json_t *stats =
        json_pack("{sI sI sI sI sI sI so so}", "taken", taken, "handed_off", handed_off,
                  "packed_bytes", (json_int_t)packs->peak_bytes, "packed_bytes_at_exit",
                  (json_int_t)packs->bytes, "refused_packs", refused_packs, "failed_allocations",
                  failed_allocations, "variants", variants, "handoffs", reasons);
    if (qt_process_check_samples())
        json_object_set_new(stats, "check",
                            json_pack("{sI sI sI sf ss?}", "products", check.products, "outputs",
                                      check.outputs, "failures", check.failures, "worst",
                                      check.worst, "first_failure",
                                      check.failures ? check.first_failure.text : NULL));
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
