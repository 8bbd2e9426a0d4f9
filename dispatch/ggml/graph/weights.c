#include "dispatch/ggml/graph/weights.h"

#include "dispatch/ggml/graph/repacking.h"
#include "dispatch/ggml/process/process.h"
#include "dispatch/ggml/process/stats.h"
#include "dispatch/machine/resources.h"
#include "dispatch/packs/loans.h"
#include "dispatch/packs/originals.h"
#include "dispatch/packs/sharing.h"
#include "dispatch/packs/threads.h"
#include "dispatch/support/lock.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Chains have no limit, and stay short for the few thousand tensors of the largest models.
enum { BUCKET_BITS = 12, BUCKETS = 1 << BUCKET_BITS };

// Not keyed by the tensor's address: those are reused.
struct entry {
    struct qt_weight weight; // first, so that a task's weight is its entry
    struct entry *next;
    struct qt_shape shape;
    size_t bytes;
    int references; // the table's, and one for each task
    const char *_Atomic logged_choice;
    struct entry *next_new;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *buckets[BUCKETS];
static atomic_size_t entry_count;
static atomic_bool erases;

static struct entry **bucket_of(const void *data) {
    return &buckets[(uintptr_t)data * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static struct entry *find(const struct qt_node *node) {
    const struct ggml_tensor *tensor = node->tensor->src[0];
    struct entry *at = *bucket_of(tensor->data);
    while (at && !(at->weight.blocks == tensor->data && at->weight.owner == tensor->buffer &&
                   !qt_compare_shapes(&at->shape, &node->shape) &&
                   at->weight.tensor.slices == node->slices))
        at = at->next;
    return at;
}

static bool knows_buffer(const struct ggml_backend_buffer *buffer) {
    for (size_t i = 0; i < BUCKETS; i++)
        for (const struct entry *at = buckets[i]; at; at = at->next)
            if (at->weight.owner == buffer)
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

// Returns whether any weight starts there.
static bool restore_at(const void *data) {
    bool known = false;
    for (struct entry *at = *bucket_of(data); at; at = at->next)
        if (at->weight.blocks == data) {
            known = true;
            at->weight.may_be_erased = false;
            qt_weight_restore(&at->weight, true);
        }
    return known;
}

static struct entry *add(struct qt_host *host, struct ggml_backend_device *cpu,
                         const struct qt_node *node, const struct qt_arrival *arrival) {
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
        host->planner,
        QT_LIKELIEST_THREADS,
        node->slices,
        (uintptr_t)tensor->data,
        .plan = host->ggml.backend_buffer_is_host(tensor->buffer) ? plan : NULL,
        .keeps_original = arrival->others_read(arrival->context, node)};
    entry->weight.owner = tensor->buffer;
    // Two weights in the same bytes would erase each other.
    entry->weight.may_be_erased = !restore_at(tensor->data) && arrival->may_erase;
    if (arrival->may_erase)
        erases = true;
    entry->shape = node->shape;
    entry->bytes = qt_extent(host, tensor);
    entry->references = 1;
    memcpy(entry->weight.name, tensor->name, sizeof entry->weight.name - 1);
    entry->next = *bucket;
    *bucket = entry;
    entry_count++;
    return entry;
}

static enum qt_hold hold_of(const struct qt_weight *weight) {
    if (!weight->tensor.plan)
        return QT_HOLD_HOST;
    return weight->tensor.plan->pack_bytes && !weight->pack ? QT_HOLD_NATIVE
                                                            : weight->tensor.plan->hold;
}

static double mebibytes(int64_t bytes) {
    return (double)bytes / (1 << 20);
}

// What became of the weights that arrived together.
struct outcome {
    bool new_model;
    struct qt_pack_search search;
    struct qt_admission admission;
    const char *advice; // or NULL
};

static void log_recall(size_t bytes, bool lost) {
    qt_log(1,
           lost ? "a file in use was rewritten before %.1f MiB of it could be saved; restart this "
                  "program, which will end if it reads them"
                : "a program is about to write to a file in use; %.1f MiB of it are now in memory",
           mebibytes((int64_t)bytes));
}

static void admit(struct entry *first, size_t count, int threads, struct outcome *outcome) {
    struct qt_tensor_plan **planned = malloc(count * sizeof(struct qt_tensor_plan *));
    if (!planned) {
        qt_count_failed_allocation("ranking the weights");
        return;
    }
    count = 0;
    for (struct entry *at = first; at; at = at->next_new) {
        outcome->admission.promised += qt_pack_store_withdraw(qt_process_packs(), at->weight.owner);
        if (at->weight.tensor.plan)
            planned[count++] = &at->weight.tensor;
    }
    qt_loans_on_recall(log_recall);
    qt_examine_originals(planned, count);
    if (!qt_share_pack_file(planned, count, threads, &outcome->search))
        qt_count_failed_allocation("finding a pack file");
    qt_secure_originals(planned, count, threads);
    qt_pack_store_admit(qt_process_packs(), planned, count, &outcome->admission);
    free(planned);
}

static bool is_refused(const struct qt_weight *weight) {
    return weight->tensor.over_budget || weight->lacks_memory;
}

static bool is_doubled(const struct qt_weight *weight) {
    return weight->pack && qt_keeps_original(&weight->tensor);
}

static void log_weight(const struct entry *entry) {
    const struct qt_weight *weight = &entry->weight;
    const struct qt_tensor_plan *tensor = &weight->tensor;
    qt_log(2, "%s: %" PRId64 " of %s: %s (%s)%s", weight->name, tensor->slices,
           qt_shape_label(&entry->shape).text, qt_hold_name(hold_of(weight)),
           tensor->plan ? qt_basis_name(tensor->plan->basis) : "repacked by ggml",
           tensor->over_budget    ? "; its pack is over the budget"
           : weight->lacks_memory ? "; no memory for its pack"
           : is_doubled(weight)   ? "; its original stays in memory"
                                  : "");
}

struct tally {
    int by_hold[QT_HOLD_COUNT];
    int refused;  // of the native ones, those whose plans have packs
    int unpacked; // for want of room, however they are held
    int doubled;
    int64_t bytes;
};

static void add_to(struct tally *tally, const struct entry *entry) {
    const struct qt_weight *weight = &entry->weight;
    const struct qt_tensor_plan *tensor = &weight->tensor;
    tally->by_hold[hold_of(weight)]++;
    tally->bytes += weight->pack ? (int64_t)qt_pack_bytes(tensor) : 0;
    tally->refused += is_refused(weight);
    tally->unpacked += !weight->pack && !weight->lacks_memory &&
                       (tensor->plan || qt_repacked_for_want_of_room()) &&
                       qt_would_pack(tensor->planner, &entry->shape);
    tally->doubled += is_doubled(weight);
}

// A model is taken to be all that lies in the buffers of the new weights.
static struct tally tally_model(const struct entry *first) {
    struct tally tally = {0};
    for (size_t i = 0; i < BUCKETS; i++)
        for (const struct entry *at = buckets[i]; at; at = at->next) {
            const struct entry *added = first;
            while (added && added->weight.owner != at->weight.owner)
                added = added->next_new;
            if (added)
                add_to(&tally, at);
        }
    return tally;
}

// Names the limit that left weights without packs.
static struct qt_error shortage_of(const struct tally *tally,
                                   const struct qt_admission *admission) {
    struct qt_error text = {""};
    if (tally->unpacked && admission->memory_binds)
        qt_fail(&text, "%d have no pack for want of memory, of which %.0f MiB are available; ",
                tally->unpacked, mebibytes(admission->memory));
    else if (tally->unpacked)
        qt_fail(&text, "%d have no pack within the budget of %.0f MiB (%s); ", tally->unpacked,
                mebibytes(admission->budget),
                qt_process_settings()->pack_bytes_given ? "QTUNE_PACK_MB"
                                                        : "half of the available memory");
    return text;
}

// A model whose weights arrive over several graphs gets a line whenever its packs have grown.
static void report(const struct entry *first, const struct outcome *outcome) {
    static int64_t most_reported;
    bool refused_now = false, lacked_memory = false;
    for (const struct entry *at = first; at; at = at->next_new) {
        log_weight(at);
        if (is_refused(&at->weight))
            qt_count_refused_pack();
        refused_now |= is_refused(&at->weight);
        lacked_memory |= at->weight.lacks_memory;
    }
    if (lacked_memory)
        qt_count_failed_allocation("packs");
    const struct qt_pack_search *search = &outcome->search;
    if (*search->complaint.text)
        qt_log(outcome->new_model ? 1 : 2, "%s; it is not used, and `qtune pack` writes a new one",
               search->complaint.text);

    const struct tally tally = tally_model(first);
    const bool is_news = outcome->new_model || tally.bytes > most_reported;
    if (is_news)
        most_reported = tally.bytes;
    char doubled[64] = "", refused[80] = "";
    if (tally.doubled)
        snprintf(doubled, sizeof doubled, ", %d of them beside their originals", tally.doubled);
    if (tally.refused)
        snprintf(refused, sizeof refused, " (%d without room for a pack; see QTUNE_PACK_MB)",
                 tally.refused);
    qt_log(is_news || refused_now ? 1 : 2,
           "%d weights packed (%.1f MiB%s%s)%s, %d native%s, %d left to ggml; %s%s%s%s",
           tally.by_hold[QT_HOLD_PACKED] + tally.by_hold[QT_HOLD_EXPANDED], mebibytes(tally.bytes),
           *search->path ? ", mapped from " : "", search->path, doubled,
           tally.by_hold[QT_HOLD_NATIVE], refused, tally.by_hold[QT_HOLD_HOST],
           shortage_of(&tally, &outcome->admission).text,
           qt_planner_status(first->weight.tensor.planner)->message.text,
           outcome->advice ? "; " : "", outcome->advice ? outcome->advice : "");
}

void qt_weights_acquire(struct qt_host *host, struct ggml_backend_device *cpu,
                        struct qt_task *tasks, int count, const struct qt_arrival *arrival) {
    struct entry *first_new = NULL, **end_of_new = &first_new;
    size_t new_count = 0;
    bool new_model = false;
    qt_lock(&lock);
    for (struct qt_task *task = tasks; task < tasks + count; task++) {
        if (!qt_has_weights(task->node.shape.operation))
            continue;
        struct entry *entry = find(&task->node);
        if (!entry) {
            if (!first_new)
                new_model = !knows_buffer(task->node.tensor->src[0]->buffer);
            if ((entry = add(host, cpu, &task->node, arrival))) {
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
        struct outcome outcome = {
            .new_model = new_model,
            .advice = qt_advice_for(host, cpu, arrival->nodes, arrival->node_count)};
        admit(first_new, new_count, arrival->threads, &outcome);
        report(first_new, &outcome);
    }
    qt_unlock(&lock);
}

static void release(struct entry *entry) {
    if (--entry->references)
        return;
    qt_weight_drop_pack(&entry->weight);
    free(entry);
}

void qt_weights_release(struct qt_task *tasks, int count) {
    qt_lock(&lock);
    for (int i = 0; i < count; i++)
        if (tasks[i].weight)
            release((struct entry *)tasks[i].weight);
    qt_unlock(&lock);
}

// Weights that ggml has repacked are no concern of qtune's.
static bool are_read_only(const struct qt_host *host, const struct qt_task *tasks, int count) {
    struct qt_mapping last = {0};
    for (const struct qt_task *task = tasks; task < tasks + count; task++) {
        const struct ggml_tensor *tensor = task->node.tensor->src[0];
        if (qt_has_weights(task->node.shape.operation) &&
            (!tensor->data ||
             (host->ggml.backend_buffer_is_host(tensor->buffer) &&
              qt_mapping_of(&last, tensor->data, qt_extent(host, tensor)) == QT_MAPPING_OTHER)))
            return false;
    }
    return true;
}

static bool has_unwritten_pack(const struct qt_task *task) {
    return task->weight && task->weight->pack &&
           qt_weight_awaits_packing(task->weight, task->weight->tensor.plan->hold);
}

// Backwards, since the largest weight is the last, and no thread should be left alone with it.
static bool pack_alone(size_t index, void *last) {
    const struct qt_task *task = (const struct qt_task *)last - index;
    if (has_unwritten_pack(task))
        qt_weight_pack_alone(task->weight);
    return true;
}

void qt_weights_pack_ahead(struct qt_host *host, struct ggml_backend_device *cpu,
                           struct qt_task *tasks, int count, struct qt_arrival arrival) {
    if (qt_has_several_nodes("") || !are_read_only(host, tasks, count))
        return;
    cpu_set_t cpus;
    if (!sched_getaffinity(0, sizeof cpus, &cpus))
        arrival.threads = QT_MIN(arrival.threads, CPU_COUNT(&cpus));
    qt_process_engage();
    qt_weights_acquire(host, cpu, tasks, count, &arrival);
    size_t bytes = 0;
    for (const struct qt_task *task = tasks; task < tasks + count; task++)
        bytes += has_unwritten_pack(task) ? qt_pack_bytes(&task->weight->tensor) : 0;
    qt_for_each((size_t)count, qt_threads_for(bytes, arrival.threads), pack_alone,
                &tasks[count - 1]);
    qt_weights_release(tasks, count);
}

void qt_chain_unwritten_packs(struct qt_task *tasks, int count) {
    struct qt_task *last = NULL;
    for (int i = 0; i < count; i++)
        if (tasks[i].awaits_packing)
            last = &tasks[i];
    for (int i = 0; last && i < count; i++)
        if (!tasks[i].awaits_packing && has_unwritten_pack(&tasks[i]))
            last = last->next_to_pack = &tasks[i];
}

void qt_pack_for_task(const struct qt_task *task, int ith, int nth) {
    for (; task; task = task->next_to_pack)
        qt_weight_pack(task->weight, &task->run->team, ith, nth);
}

struct qt_weight *qt_weight_acquire(struct qt_host *host, const struct ggml_tensor *tensor) {
    if (qt_weights_none())
        return NULL;
    const int format = qt_host_format(host, tensor->type);
    qt_lock(&lock);
    struct entry *at = *bucket_of(tensor->data);
    while (at && !(at->weight.blocks == tensor->data && at->weight.owner == tensor->buffer &&
                   at->shape.format == format && at->weight.tensor.slices == 1 &&
                   at->shape.operation->output_rows(&at->shape) == tensor->ne[1] &&
                   at->bytes == qt_extent(host, tensor)))
        at = at->next;
    if (at)
        at->references++;
    qt_unlock(&lock);
    return at ? &at->weight : NULL;
}

void qt_weight_release(struct qt_weight *weight) {
    qt_lock(&lock);
    release((struct entry *)weight);
    qt_unlock(&lock);
}

static bool overlaps(const struct entry *entry, uintptr_t begin, size_t bytes) {
    const uintptr_t own = (uintptr_t)entry->weight.blocks;
    return own < begin ? begin - own < entry->bytes : own - begin < bytes;
}

void qt_weights_forget(const struct ggml_backend_buffer *buffer, const void *data, size_t bytes) {
    if (qt_weights_none())
        return;
    qt_lock(&lock);
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct entry **link = &buckets[i], *at; (at = *link);) {
            if ((buffer && at->weight.owner != buffer) || !overlaps(at, (uintptr_t)data, bytes)) {
                link = &at->next;
                continue;
            }
            *link = at->next;
            entry_count--;
            qt_weight_restore(&at->weight, true);
            qt_loans_recall(at->weight.blocks, at->bytes);
            release(at);
        }
    qt_unlock(&lock);
}

void qt_weights_end_buffer(const struct ggml_backend_buffer *buffer) {
    qt_loans_end(buffer);
    if (erases) {
        qt_lock(&lock);
        for (size_t i = 0; i < BUCKETS; i++)
            for (struct entry *at = buckets[i]; at; at = at->next)
                if (at->weight.owner == buffer)
                    qt_weight_restore(&at->weight, false);
        qt_unlock(&lock);
    }
    qt_pack_store_withdraw(qt_process_packs(), buffer);
}

bool qt_weights_may_be_erased(void) {
    return erases;
}

void qt_weights_restore_at(const void *data) {
    qt_lock(&lock);
    restore_at(data);
    qt_unlock(&lock);
}

void qt_weights_restore_range(const void *data, size_t bytes) {
    qt_lock(&lock);
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct entry *at = buckets[i]; at; at = at->next)
            if (overlaps(at, (uintptr_t)data, bytes))
                qt_weight_restore(&at->weight, true);
    qt_unlock(&lock);
}

bool qt_weights_none(void) {
    return !entry_count;
}

void qt_weights_log_choice(const struct qt_task *task, int threads) {
    struct entry *entry = (struct entry *)task->weight;
    const char *choice = task->variant ? task->variant->name : QT_HANDOFF_VECDOT;
    if (atomic_exchange(&entry->logged_choice, choice) != choice)
        qt_log(2, "%s: n = %" PRId64 " on %d threads: %s", entry->weight.name, task->node.n,
               threads, choice);
}
