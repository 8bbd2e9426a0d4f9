#include "tuner/pack/writer.h"

#include "dispatch/packs/digest.h"
#include "dispatch/packs/file.h"
#include "dispatch/packs/threads.h"
#include "dispatch/plan/budget.h"
#include "tuner/cli/output.h"
#include "tuner/cli/progress.h"
#include "tuner/gguf/roles.h"
#include "tuner/measure/clock.h"
#include "tuner/pack/draft.h"
#include "variants/matmul/variant.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// Small slices, such as experts, are packed together up to about this size.
enum { BATCH_BYTES = 16 << 20 };

struct item {
    struct qt_tensor_plan tensor;
    const struct qt_gguf_tensor *stored;
    const char *path;
};

struct job {
    struct item *items; // in the order of the model's files
    size_t count;
    struct qt_pack_table *table;
    struct qt_draft draft;
    int threads;
    uint64_t done;
    double started;
};

// No budget applies: the pages of a pack file can be dropped and read again, as the model's can.
static void list_items(struct job *job, const struct qt_gguf_shards *shards,
                       struct qt_planner *planner) {
    const bool tied = qt_gguf_ties_embeddings(shards);
    for (const struct qt_gguf_header *file = shards->headers;
         file < shards->headers + shards->count; file++)
        for (const struct qt_gguf_tensor *at = file->tensors;
             at < file->tensors + file->tensor_count; at++) {
            const enum qt_gguf_role role = qt_gguf_role_of(at, tied);
            if (at->type.format < 0 || role == QT_GGUF_NOT_MULTIPLIED)
                continue;
            const struct qt_shape shape = qt_matmul_shape(at->type.format, (int64_t)at->m,
                                                          (int64_t)at->k, role == QT_GGUF_EXPERTS);
            if (shape.operation->flaw(&shape, &(struct qt_label){""}) ||
                !qt_would_pack(planner, &shape))
                continue;
            job->items = qt_need(reallocarray(job->items, job->count + 1, sizeof *job->items));
            job->items[job->count++] = (struct item){
                {planner, QT_LIKELIEST_THREADS, (int64_t)at->matrices,
                 .plan = qt_planner_plan(planner, &shape, QT_LIKELIEST_THREADS, SIZE_MAX)},
                at,
                file->path};
        }
}

// Fills in all but the digests.
static void lay_out(struct job *job, const char *model) {
    uint64_t offset = qt_pack_table_bytes(job->count);
    job->table = qt_need(calloc(1, offset));
    for (size_t i = 0; i < job->count; i++) {
        const struct qt_tensor_plan *tensor = &job->items[i].tensor;
        const struct qt_plan *plan = tensor->plan;
        struct qt_pack_entry *entry = &job->table->entries[i];
        *entry =
            qt_new_pack_entry(job->items[i].stored->name, &plan->shape, tensor->slices, plan->hold);
        entry->layout = qt_layout_digest(&plan->shape, plan->hold);
        entry->offset = offset;
        offset += qt_pack_bytes(tensor);
    }
    struct qt_pack_header *header = &job->table->header;
    memcpy(header->magic, QT_PACK_MAGIC, sizeof header->magic);
    header->version = QT_PACK_VERSION;
    header->count = (uint32_t)job->count;
    header->file_bytes = offset;
    snprintf(header->model, sizeof header->model, "%.*s", (int)sizeof header->model - 1, model);
}

struct batch {
    const struct qt_plan *plan;
    size_t original_bytes, pack_bytes; // of one slice
    uint8_t *originals, *packs;
    int parts; // of one slice
};

static bool pack_part(size_t index, void *context) {
    const struct batch *batch = context;
    const struct qt_plan *plan = batch->plan;
    const size_t slice = index / (size_t)batch->parts;
    plan->shape.operation->pack(&plan->shape, plan->hold,
                                batch->originals + slice * batch->original_bytes,
                                batch->packs + slice * batch->pack_bytes,
                                (int)(index % (size_t)batch->parts), batch->parts);
    return true;
}

static void show_progress(const struct job *job) {
    const double all = (double)job->table->header.file_bytes, share = (double)job->done / all;
    char step[64];
    snprintf(step, sizeof step, "packing %.0f MiB, part %d of 10", all / (1 << 20),
             QT_MIN((int)(10 * share) + 1, 10));
    qt_progress(share, (qt_now() - job->started) * (1 - share) / share, step);
}

// The digests are of the very bytes that were packed, so a model that changes meanwhile gives a
// file that matches nothing.
static bool write_batch(struct job *job, struct qt_pack_entry *entry, struct batch *batch,
                        size_t first, size_t slices) {
    if (!first)
        entry->sample = qt_sample_digest(batch->originals, slices * batch->original_bytes);
    const int threads = qt_threads_for(8 * slices * batch->original_bytes, job->threads);
    batch->parts = (int)QT_DIV_UP((size_t)threads, slices);
    qt_for_each(slices * (size_t)batch->parts, threads, pack_part, batch);
    for (size_t i = 0; i < slices; i++) {
        entry->original_digest += qt_digest(first + i, batch->originals + i * batch->original_bytes,
                                            batch->original_bytes);
        entry->pack_digest +=
            qt_digest(first + i, batch->packs + i * batch->pack_bytes, batch->pack_bytes);
    }
    job->done += slices * batch->pack_bytes;
    show_progress(job);
    return qt_draft_write(&job->draft, batch->packs, slices * batch->pack_bytes);
}

static bool write_item(struct job *job, size_t index) {
    const struct item *item = &job->items[index];
    const struct qt_plan *plan = item->tensor.plan;
    struct batch batch = {plan, qt_slice_bytes(plan, QT_HOLD_NATIVE),
                          .pack_bytes = qt_slice_bytes(plan, plan->hold)};
    const size_t all = (size_t)item->tensor.slices;
    const size_t most = QT_MIN(QT_DIV_UP((size_t)BATCH_BYTES, batch.original_bytes), all);
    batch.originals = qt_need(malloc(most * batch.original_bytes));
    batch.packs = qt_need(aligned_alloc(QT_PACK_ALIGNMENT, most * batch.pack_bytes));
    memset(batch.packs, 0, most * batch.pack_bytes); // for the gaps between slices

    FILE *model = fopen(item->path, "rbe");
    bool read = model && !fseeko(model, (off_t)item->stored->offset, SEEK_SET), written = true;
    for (size_t first = 0; read && written && first < all; first += most) {
        const size_t slices = QT_MIN(most, all - first);
        read = fread(batch.originals, batch.original_bytes, slices, model) == slices;
        written = read && write_batch(job, &job->table->entries[index], &batch, first, slices);
    }
    if (!read)
        qt_error("%s: %s", item->path,
                 model && feof(model) ? "has shrunk while in use" : strerror(errno));
    if (model)
        fclose(model);
    free(batch.originals);
    free(batch.packs);
    return read && written;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const struct qt_pack_entry *)left)->name,
                  ((const struct qt_pack_entry *)right)->name);
}

static bool write_all(struct job *job, const char *path) {
    struct qt_pack_table *table = job->table;
    const size_t table_bytes = job->done = qt_pack_table_bytes(job->count);
    bool ok = qt_draft_begin(&job->draft, path, table->header.file_bytes) &&
              qt_draft_write(&job->draft, table, table_bytes);
    for (size_t i = 0; ok && i < job->count; i++)
        ok = write_item(job, i);
    qsort(table->entries, job->count, sizeof *table->entries, by_name);
    table->header.digest = qt_pack_table_digest(table);
    ok = ok && qt_draft_overwrite_start(&job->draft, table, table_bytes) &&
         qt_draft_publish(&job->draft);
    qt_draft_end(&job->draft);
    qt_progress_clear();
    return ok;
}

bool qt_write_pack_file(const char *path, const char *model, const struct qt_gguf_shards *shards,
                        struct qt_planner *planner, int threads, struct qt_written_packs *written) {
    struct job job = {.threads = threads, .started = qt_now()};
    list_items(&job, shards, planner);
    lay_out(&job, model);
    const bool ok = !job.count || write_all(&job, path);
    *written = (struct qt_written_packs){job.count, job.count ? job.table->header.file_bytes : 0};
    free(job.items);
    free(job.table);
    return ok;
}
