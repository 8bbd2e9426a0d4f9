#include "dispatch/ggml/graph/record.h"

#include "dispatch/ggml/process/process.h"
#include "dispatch/support/lock.h"

#include <dlfcn.h>
#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Cases beyond these are not counted. A model has some dozens.
enum { SLOTS = 4096, EXACT_N_TO = 8 };

static struct slot {
    struct qt_shape shape;
    int64_t n, slices;
    int threads;
    int64_t runs, timed_runs, nanoseconds; // runs that ggml computes have no time
} slots[SLOTS];
static void *_Atomic in_ggml; // an address within the host's library
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// A server computes every n. The tuner needs only those that speak for the rest.
static int64_t rounded(int64_t n) {
    return n <= EXACT_N_TO ? n : QT_MIN(INT64_C(1) << lround(log2((double)n)), QT_PROMPT_TOKENS);
}

static struct slot *slot_of(const struct qt_node *node, int threads) {
    const int64_t n = rounded(node->n);
    const uint64_t hash =
        qt_hash_bytes(QT_EMPTY_HASH + n, node->shape.sizes, sizeof node->shape.sizes);
    for (size_t i = 0; i < SLOTS; i++) {
        struct slot *slot = &slots[(hash + i) % SLOTS];
        if (!slot->runs)
            *slot = (struct slot){node->shape, n, node->slices, .threads = threads};
        if (slot->n == n && slot->threads == threads &&
            !qt_compare_shapes(&slot->shape, &node->shape))
            return slot;
    }
    return NULL;
}

void qt_record_tasks(const struct qt_task *tasks, int count) {
    in_ggml = (void *)tasks->run->host->ggml.graph_nodes;
    qt_lock(&lock);
    for (const struct qt_task *task = tasks; task < tasks + count; task++) {
        struct slot *slot = qt_is_empty(task->node.tensor) || task->node.adapter->is_only_fusion
                                ? NULL
                                : slot_of(&task->node, task->run->threads_seen);
        if (!slot)
            continue;
        slot->runs++;
        slot->timed_runs += task->nanoseconds > 0;
        slot->nanoseconds += task->nanoseconds;
    }
    qt_unlock(&lock);
}

static double work_of(const struct slot *slot, int64_t runs) {
    return (double)runs * slot->shape.operation->multiply_adds(&slot->shape, slot->n);
}

// A case that was never timed is taken to run at the mean speed of the others.
static double seconds_of(const struct slot *slot, double seconds_per_work) {
    return slot->timed_runs
               ? 1e-9 * (double)slot->nanoseconds * (double)slot->runs / (double)slot->timed_runs
               : seconds_per_work * work_of(slot, slot->runs);
}

// Takes the object.
static void write_line(FILE *file, json_t *object) {
    json_dumpf(object, file, 0);
    putc('\n', file);
    json_decref(object);
}

static void write_cases(FILE *file) {
    double work = 0, timed_seconds = 0, seconds = 0;
    for (const struct slot *at = slots; at < slots + SLOTS; at++) {
        work += at->runs ? work_of(at, at->timed_runs) : 0;
        timed_seconds += 1e-9 * (double)at->nanoseconds;
    }
    const double pace = work ? timed_seconds / work : 1e-10;
    for (const struct slot *at = slots; at < slots + SLOTS; at++)
        seconds += at->runs ? seconds_of(at, pace) : 0;
    for (const struct slot *at = slots; at < slots + SLOTS; at++) {
        if (!at->runs)
            continue;
        const struct qt_operation *operation = at->shape.operation;
        json_t *sizes = json_object();
        for (int i = 0; i < qt_dimension_count(operation); i++)
            json_object_set_new(sizes, operation->dimensions[i].name,
                                json_integer(at->shape.sizes[i]));
        write_line(file, json_pack("{ss ss so sI si sI sI sf sf}", "operation", operation->name,
                                   "format", qt_format_name(&at->shape), "sizes", sizes, "n",
                                   (json_int_t)at->n, "threads", at->threads, "slices",
                                   (json_int_t)at->slices, "runs", (json_int_t)at->runs, "seconds",
                                   seconds_of(at, pace), "share", seconds_of(at, pace) / seconds));
    }
}

// It takes no lock, as a program may call exit from a signal handler. The file is added to, and
// line by line, because a program may start others that compute too.
__attribute__((destructor)) static void write_record(void) {
    if (!qt_process_engaged() || !in_ggml)
        return;
    const char *path = qt_process_settings()->record;
    FILE *file = fopen(path, "ae");
    if (file) {
        setlinebuf(file);
        Dl_info info;
        json_t *ggml = dladdr(in_ggml, &info) ? json_pack("{ss}", "ggml", info.dli_fname) : NULL;
        if (ggml)
            write_line(file, ggml);
        write_cases(file);
    }
    if (!file || ferror(file) | fclose(file))
        qt_log(1, "cannot write QTUNE_RECORD to %s: %s", path, strerror(errno));
}
