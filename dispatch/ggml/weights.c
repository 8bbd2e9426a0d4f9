#include "dispatch/ggml/weights.h"

#include "dispatch/ggml/process.h"
#include "dispatch/ggml/stats.h"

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
    const struct qt_shape *shape = &node->shape;
    struct entry *at = *bucket_of(tensor->data);
    while (at && !(at->weight.blocks == tensor->data && at->buffer == tensor->buffer &&
                   at->shape.format == shape->format && at->shape.m == shape->m &&
                   at->shape.k == shape->k && at->shape.experts == shape->experts &&
                   at->weight.slices == node->slices))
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
    struct qt_shelf *shelf = qt_host_shelf(host, cpu);
    const struct qt_plan *plan =
        shelf ? qt_packs_plan(qt_process_packs(), shelf, &node->shape, node->slices, 0) : NULL;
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
    entry->weight.slices = node->slices;
    entry->weight.shelf = host->shelf;
    entry->weight.plan = host->ggml.backend_buffer_is_host(tensor->buffer) ? plan : NULL;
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
    struct qt_weight **planned = malloc(count * sizeof(struct qt_weight *));
    if (!planned) {
        qt_count_failed_allocation("ranking the weights");
        return;
    }
    count = 0;
    for (struct entry *at = first; at; at = at->next_new)
        if (at->weight.plan)
            planned[count++] = &at->weight;
    qt_packs_admit(qt_process_packs(), planned, count, others_read);
    free(planned);
}

static enum qt_hold hold_of(const struct qt_weight *weight) {
    if (!weight->plan)
        return QT_HOLD_HOST;
    return weight->plan->pack_bytes && !weight->pack ? QT_HOLD_NATIVE : weight->plan->hold;
}

static void report(const struct entry *first, int level) {
    static const char *const refusals[] = {[QT_NOT_REFUSED] = "",
                                           [QT_OVER_BUDGET] = "; its pack is over the budget",
                                           [QT_NO_MEMORY] = "; no memory for its pack"};
    int held[QT_HOLD_COUNT] = {0}, refused = 0;
    bool lacked_memory = false;
    size_t bytes = 0;
    for (const struct entry *at = first; at; at = at->next_new) {
        const struct qt_weight *weight = &at->weight;
        held[hold_of(weight)]++;
        bytes += weight->pack ? qt_weight_pack_bytes(weight) : 0;
        if (weight->refusal) {
            refused++;
            qt_count_refused_pack();
        }
        lacked_memory |= weight->refusal == QT_NO_MEMORY;
        qt_log(2, "%s: %s, %" PRId64 " x %" PRId64 " x %" PRId64 ": %s (%s)%s", at->name,
               qt_formats[at->shape.format].name, weight->slices, at->shape.m, at->shape.k,
               qt_hold_name(hold_of(weight)),
               weight->plan ? qt_basis_name(weight->plan->basis) : "repacked by ggml",
               refusals[weight->refusal]);
    }
    if (lacked_memory)
        qt_count_failed_allocation("packs");
    char shortage[80] = "";
    if (refused)
        snprintf(shortage, sizeof shortage, " (%d without room for a pack; see QTUNE_PACK_MB)",
                 refused);
    qt_log(refused ? 1 : level, "%d weights packed (%.1f MiB), %d native%s, %d left to ggml; %s",
           held[QT_HOLD_PACKED] + held[QT_HOLD_EXPANDED], (double)bytes / (1 << 20),
           held[QT_HOLD_NATIVE], shortage, held[QT_HOLD_HOST],
           qt_shelf_notice(first->weight.shelf));
}

void qt_weights_acquire(struct qt_host *host, struct ggml_backend_device *cpu,
                        struct qt_task *tasks, int count, bool others_read) {
    struct entry *first_new = NULL, **end_of_new = &first_new;
    size_t new_count = 0;
    bool new_model = false;
    pthread_mutex_lock(&lock);
    for (struct qt_task *task = tasks; task < tasks + count; task++) {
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
        qt_log(2, "%s: n = %" PRId64 " on %d threads: %s", entry->name,
               qt_columns_per_slice(&task->node), threads, choice);
}
