#include "dispatch/ggml/process/stats.h"

#include "dispatch/ggml/process/process.h"
#include "dispatch/ggml/process/reasons.h"
#include "dispatch/support/lock.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// More than any operation has.
enum { MAX_VARIANTS = 256 };
// A program's first graphs may lack weights, as those of an encoder's convolutions do.
enum { GRAPHS_OF_GRACE = 8 };

static struct counts {
    struct {
        const struct qt_candidate *variant;
        json_int_t count;
    } runs[MAX_VARIANTS];
    struct {
        json_int_t nodes, outputs, failures;
        double worst;
        struct qt_error first_failure;
    } check;
} by_operation[QT_MAX_OPERATIONS];
static json_int_t refused_packs, failed_allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void qt_count_variant(const struct qt_operation *operation, const struct qt_candidate *variant) {
    struct counts *counts = &by_operation[qt_operation_index(operation)];
    qt_lock(&lock);
    size_t i = 0;
    while (i < MAX_VARIANTS - 1 && counts->runs[i].variant && counts->runs[i].variant != variant)
        i++;
    counts->runs[i].variant = variant;
    counts->runs[i].count++;
    qt_unlock(&lock);
}

static void explain_idleness(void) {
    struct qt_error why;
    if (!qt_has_taken_nodes(qt_own_status(), &why))
        qt_log(1, "nothing got faster: %s", why.text);
}

void qt_count_graph(const struct qt_graph_counts *counts) {
    struct qt_status *status = qt_own_status();
    for (int i = 0; i < QT_MAX_OPERATIONS; i++) {
        struct qt_operation_status *operation = &status->operations[i];
        if (counts->taken[i])
            operation->taken += counts->taken[i];
        for (int reason = 0; reason < QT_HANDOFF_COUNT; reason++)
            if (counts->handoffs[i][reason])
                operation->handoffs[reason] += counts->handoffs[i][reason];
    }
    qt_count_packs();
    if (++status->graphs == GRAPHS_OF_GRACE)
        explain_idleness();
}

void qt_count_packs(void) {
    qt_own_status()->packed_bytes = qt_process_packs()->bytes + qt_process_packs()->shared_bytes;
}

void qt_count_refused_pack(void) {
    qt_lock(&lock);
    refused_packs++;
    qt_unlock(&lock);
}

void qt_count_failed_allocation(const char *purpose) {
    qt_lock(&lock);
    const bool first = !failed_allocations++;
    qt_unlock(&lock);
    qt_log(first ? 1 : 2, "out of memory for %s; going on more slowly without", purpose);
}

void qt_count_check(const struct qt_operation *operation, int64_t outputs, int64_t failures,
                    double worst, const char *failure) {
    struct counts *counts = &by_operation[qt_operation_index(operation)];
    qt_lock(&lock);
    if (failures && !counts->check.failures) {
        qt_fail(&counts->check.first_failure, "%s", failure);
        qt_log(1, "check failed: %s", failure);
    }
    counts->check.nodes++;
    counts->check.outputs += outputs;
    counts->check.failures += failures;
    qt_own_status()->check_failures += failures;
    counts->check.worst = fmax(counts->check.worst, worst);
    qt_unlock(&lock);
}

// `nodes` is the name under which the checked nodes are counted.
static json_t *counts_json(int operation, const char *nodes) {
    const struct counts *counts = &by_operation[operation];
    json_t *object = qt_counts_json(&qt_own_status()->operations[operation]);
    json_t *variants = json_object();
    for (size_t i = 0; i < MAX_VARIANTS && counts->runs[i].variant; i++)
        json_object_set_new(variants, counts->runs[i].variant->name,
                            json_integer(counts->runs[i].count));
    json_object_set_new(object, "variants", variants);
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
    json_t *operations = json_object(), *stats = counts_json(0, "products");
    QT_EACH_OPERATION (operation)
        json_object_set_new(operations, operation->name,
                            counts_json(qt_operation_index(operation), "nodes"));
    const struct qt_pack_store *packs = qt_process_packs();
    json_object_set_new(stats, "shared_pack_bytes", json_integer(packs->peak_shared_bytes));
    json_object_update_new(stats, json_pack("{sI sI sI sI so}", "packed_bytes",
                                            (json_int_t)packs->peak_bytes, "packed_bytes_at_exit",
                                            (json_int_t)packs->bytes, "refused_packs",
                                            refused_packs, "failed_allocations", failed_allocations,
                                            "operations", operations));
    return stats;
}

// A program may call exit from a signal handler, on a thread that holds the lock.
static void write_stats(const char *pattern) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    const bool locked = !pthread_mutex_timedlock(&lock, &deadline);
    json_t *stats = as_json();
    if (locked)
        pthread_mutex_unlock(&lock);
    char path[PATH_MAX + 16];
    const char *mark = strstr(basename(pattern), "%p");
    if (mark)
        snprintf(path, sizeof path, "%.*s%d%s", (int)(mark - pattern), pattern, getpid(), mark + 2);
    else
        snprintf(path, sizeof path, "%s", pattern);
    if (json_dump_file(stats, path, JSON_INDENT(2)))
        qt_log(1, "cannot write QTUNE_STATS to %s: %s", path, strerror(errno));
    json_decref(stats);
}

__attribute__((destructor)) static void finish(void) {
    if (!qt_process_engaged())
        return;
    if (qt_own_status()->graphs < GRAPHS_OF_GRACE)
        explain_idleness();
    if (*qt_process_settings()->stats)
        write_stats(qt_process_settings()->stats);
}
