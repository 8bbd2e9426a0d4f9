#include "dispatch/ggml/graph/weights.h"

#include "dispatch/ggml/process/process.h"
#include "dispatch/ggml/process/stats.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Chains have no limit, and stay short for the few thousand tensors of the largest models.
enum { BUCKET_BITS = 12, BUCKETS = 1 << BUCKET_BITS };

// Not keyed by the tensor's address: those are reused.
struct entry {
    struct qt_weight weight; // first, so that a task's weight is its entry
    struct entry *next;
    const struct ggml_backend_buffer *buffer;
    struct qt_shape shape;
    size_t bytes;
    int references; // the table's, and one for each task
    const char *_Atomic logged_choice;
    struct entry *next_new;
    char name[64];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *buckets[BUCKETS];
static atomic_size_t entry_count;

static struct entry **bucket_of(const void *data) {
    return &buckets[(uintptr_t)data * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static struct entry *find(const struct qt_node *node) {
    const struct ggml_tensor *tensor = node->tensor->src[0];
    struct entry *at = *bucket_of(tensor->data);
    while (at && !(at->weight.blocks == tensor->data && at->buffer == tensor->buffer &&
                   !qt_compare_shapes(&at->shape, &node->shape) &&
                   at->weight.tensor.slices == node->slices))
        at = at->next;
    return at;
}

static bool knows_buffer(const struct ggml_backend_buffer *buffer) {
    for (size_t i = 0; i < BUCKETS; i++)
        for (const struct entry *at = buckets[i]; at; at = at->next)
            if (at->buffer == buffer)
                return true;
    return false;
}

const struct qt_plan *qt_plan_for(struct qt_host *host, struct ggml_backend_device *cpu,
                                  const struct qt_node *node) {
    struct qt_planner *planner = qt_host_planner(host, cpu);
    const struct qt_plan *plan =
        planner
            ? qt_first_plan(planner, &node->shape, QT_MAX(node->slices, 1), QT_LIKELIEST_THREADS)
            : NULL;
    if (!plan)
        qt_count_failed_allocation("a plan");
    return plan;
}

static struct entry *add(struct qt_host *host, struct ggml_backend_device *cpu,
                         const struct qt_node *node) {
    const struct ggml_tensor *tensor = node->tensor->src[0];
    const struct qt_plan *plan = qt_plan_for(host, cpu, node);
    if (!plan)
        return NULL;
    struct entry *entry = calloc(1, sizeof *entry), **bucket = bucket_of(tensor->data);
    if (!entry) {
        qt_count_failed_allocation("the table of weights");
        return NULL;
    }
    entry->weight.blocks = tensor->data;
    entry->weight.tensor = (struct qt_tensor_plan){
        host->planner, QT_LIKELIEST_THREADS, node->slices, (uintptr_t)tensor->data,
        .plan = host->ggml.backend_buffer_is_host(tensor->buffer) ? plan : NULL};
    entry->buffer = tensor->buffer;
    entry->shape = node->shape;
    entry->bytes = qt_extent(host, tensor);
    entry->references = 1;
    memcpy(entry->name, tensor->name, sizeof entry->name - 1);
    entry->next = *bucket;
    *bucket = entry;
    entry_count++;
    return entry;
}

static void admit(struct entry *first, size_t count, bool others_read) {
    struct qt_tensor_plan **planned = malloc(count * sizeof(struct qt_tensor_plan *));
    if (!planned) {
        qt_count_failed_allocation("ranking the weights");
        return;
    }
    count = 0;
    for (struct entry *at = first; at; at = at->next_new)
        if (at->weight.tensor.plan)
            planned[count++] = &at->weight.tensor;
    qt_pack_store_admit(qt_process_packs(), planned, count, others_read);
    free(planned);
}

static enum qt_hold hold_of(const struct qt_weight *weight) {
    if (!weight->tensor.plan)
        return QT_HOLD_HOST;
    return weight->tensor.plan->pack_bytes && !weight->pack ? QT_HOLD_NATIVE
                                                            : weight->tensor.plan->hold;
}

static void report(const struct entry *first, int level) {
    int by_hold[QT_HOLD_COUNT] = {0}, refused = 0;
    bool lacked_memory = false;
    size_t bytes = 0;
    for (const struct entry *at = first; at; at = at->next_new) {
        const struct qt_weight *weight = &at->weight;
        const struct qt_tensor_plan *tensor = &weight->tensor;
        by_hold[hold_of(weight)]++;
        bytes += weight->pack ? qt_pack_bytes(tensor) : 0;
        if (tensor->over_budget || weight->lacks_memory) {
            refused++;
            qt_count_refused_pack();
        }
        lacked_memory |= weight->lacks_memory;
        qt_log(2, "%s: %" PRId64 " of %s: %s (%s)%s", at->name, tensor->slices,
               qt_shape_label(&at->shape).text, qt_hold_name(hold_of(weight)),
               tensor->plan ? qt_basis_name(tensor->plan->basis) : "repacked by ggml",
               tensor->over_budget    ? "; its pack is over the budget"
               : weight->lacks_memory ? "; no memory for its pack"
                                      : "");
    }
    if (lacked_memory)
        qt_count_failed_allocation("packs");
    char shortage[80] = "";
    if (refused)
        snprintf(shortage, sizeof shortage, " (%d without room for a pack; see QTUNE_PACK_MB)",
                 refused);
    qt_log(refused ? 1 : level, "%d weights packed (%.1f MiB), %d native%s, %d left to ggml; %s",
           by_hold[QT_HOLD_PACKED] + by_hold[QT_HOLD_EXPANDED], (double)bytes / (1 << 20),
           by_hold[QT_HOLD_NATIVE], shortage, by_hold[QT_HOLD_HOST],
           qt_planner_status(first->weight.tensor.planner)->message.text);
}

void qt_weights_acquire(struct qt_host *host, struct ggml_backend_device *cpu,
                        struct qt_task *tasks, int count, bool others_read) {
    struct entry *first_new = NULL, **end_of_new = &first_new;
    size_t new_count = 0;
    bool new_model = false;
    pthread_mutex_lock(&lock);
    for (struct qt_task *task = tasks; task < tasks + count; task++) {
        if (!qt_has_weights(task->node.shape.operation))
            continue;
        struct entry *entry = find(&task->node);
        if (!entry) {
            if (!first_new)
                new_model = !knows_buffer(task->node.tensor->src[0]->buffer);
            if ((entry = add(host, cpu, &task->node))) {
                *end_of_new = entry;
                end_of_new = &entry->next_new;
                new_count++;
            }
        }
        if (entry)
            entry->references++;
        task->weight = entry ? &entry->weight : NULL;
    }
    if (first_new) {
        admit(first_new, new_count, others_read);
        report(first_new, new_model ? 1 : 2);
    }
    pthread_mutex_unlock(&lock);
}

static void release(struct entry *entry) {
    if (--entry->references)
        return;
    qt_weight_drop_pack(&entry->weight);
    free(entry);
}

void qt_weights_release(struct qt_task *tasks, int count) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++)
        if (tasks[i].weight)
            release((struct entry *)tasks[i].weight);
    pthread_mutex_unlock(&lock);
}

static bool overlaps(const struct entry *entry, uintptr_t begin, size_t bytes) {
    const uintptr_t own = (uintptr_t)entry->weight.blocks;
    return own < begin ? begin - own < entry->bytes : own - begin < bytes;
}

void qt_weights_forget(const struct ggml_backend_buffer *buffer, const void *data, size_t bytes) {
    if (qt_weights_none())
        return;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct entry **link = &buckets[i], *at; (at = *link);) {
            if ((buffer && at->buffer != buffer) || !overlaps(at, (uintptr_t)data, bytes)) {
                link = &at->next;
                continue;
            }
            *link = at->next;
            entry_count--;
            release(at);
        }
    pthread_mutex_unlock(&lock);
}

bool qt_weights_none(void) {
    return !entry_count;
}

void qt_weights_log_choice(const struct qt_task *task, int threads) {
    struct entry *entry = (struct entry *)task->weight;
    const char *choice = task->variant ? task->variant->name : QT_HANDOFF_VECDOT;
    if (atomic_exchange(&entry->logged_choice, choice) != choice)
        qt_log(2, "%s: n = %" PRId64 " on %d threads: %s", entry->name, task->node.n, threads,
               choice);
}
