#include "dispatch/packs/sharing.h"

#include "dispatch/packs/digest.h"
#include "dispatch/packs/loans.h"
#include "dispatch/packs/originals.h"
#include "dispatch/packs/pages.h"
#include "dispatch/packs/threads.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct qt_mapped_packs {
    uint8_t *pages;
    size_t bytes;
    atomic_size_t users;
};

struct check {
    const struct qt_wanted_pack *wanted;
    const uint8_t *pages;
};

// The tensor as it is if the file is used.
static struct qt_tensor_plan planned(const struct qt_wanted_pack *wanted) {
    struct qt_tensor_plan tensor = *wanted->tensor;
    tensor.plan = wanted->plan;
    return tensor;
}

static uint64_t digest_slices(const struct qt_wanted_pack *wanted, enum qt_hold hold,
                              const uint8_t *first) {
    const size_t bytes = qt_slice_bytes(wanted->plan, hold);
    uint64_t sum = 0;
    for (int64_t slice = 0; slice < wanted->tensor->slices; slice++)
        sum += qt_digest((uint64_t)slice, first + slice * bytes, bytes);
    return sum;
}

static void give_back(const struct qt_wanted_pack *wanted) {
    struct qt_weight *weight = (struct qt_weight *)wanted->tensor;
    const struct qt_tensor_plan tensor = planned(wanted);
    if (qt_keeps_original(&tensor))
        return;
    weight->given_back = true;
    qt_unlock_original(weight);
    qt_give_back(weight->give_back, weight->blocks, qt_original_bytes(&tensor));
}

// Each original leaves before any pack comes in, so that the two are never resident together. One
// that is to be erased must wait until the whole file has passed.
static bool check_original(size_t index, void *context) {
    const struct qt_wanted_pack *wanted = &((const struct check *)context)->wanted[index];
    struct qt_weight *weight = (struct qt_weight *)wanted->tensor;
    if (!wanted->entry)
        return true;
    if (digest_slices(wanted, QT_HOLD_NATIVE, weight->blocks) != wanted->entry->original_digest)
        return false;
    qt_secure_original(weight, wanted->plan);
    if (weight->give_back != QT_MAPPING_ERASABLE)
        give_back(wanted);
    return true;
}

static bool check_pack(size_t index, void *context) {
    const struct check *check = context;
    const struct qt_wanted_pack *wanted = &check->wanted[index];
    if (!wanted->entry)
        return true;
    const uint8_t *pack = check->pages + wanted->entry->offset;
    const bool whole =
        digest_slices(wanted, wanted->plan->hold, pack) == wanted->entry->pack_digest;
    const struct qt_tensor_plan tensor = planned(wanted);
    if (((const struct qt_weight *)wanted->tensor)->give_back == QT_MAPPING_ERASABLE)
        qt_loan_drop_pages(pack, qt_pack_bytes(&tensor));
    return whole;
}

static void unmap(struct qt_mapped_packs *mapped) {
    qt_loans_end(mapped);
    munmap(mapped->pages, mapped->bytes);
    free(mapped);
}

static struct qt_mapped_packs *map(const struct qt_pack_file *file) {
    const size_t bytes = qt_whole_pages(file->table->header.file_bytes);
    // As with private packs, the host keeps half of what a ulimit leaves.
    errno = ENOMEM;
    struct qt_mapped_packs *mapped =
        (int64_t)bytes <= qt_addresses_allowed() / 2 ? calloc(1, sizeof *mapped) : NULL;
    void *pages =
        mapped ? mmap(NULL, bytes, PROT_READ, MAP_SHARED, file->descriptor, 0) : MAP_FAILED;
    if (pages == MAP_FAILED) {
        free(mapped);
        return NULL;
    }
    mapped->pages = pages;
    mapped->bytes = bytes;
    madvise(pages, bytes, MADV_HUGEPAGE);
    qt_loan_guard(mapped, pages, bytes, file->descriptor);
    return mapped;
}

static bool matches(const struct qt_pack_search *search, const struct qt_mapped_packs *mapped,
                    struct qt_error *error) {
    const int threads = qt_threads_for(mapped->bytes, search->threads);
    struct check check = {search->wanted, mapped->pages};
    if (!qt_for_each(search->count, threads, check_original, &check))
        return qt_fail(error, "was made from other weights");
    for (const struct qt_wanted_pack *at = search->wanted; at < search->wanted + search->count;
         at++) {
        const struct qt_tensor_plan tensor = planned(at);
        if (at->entry)
            qt_lock_pack((struct qt_weight *)at->tensor, mapped->pages + at->entry->offset,
                         qt_pack_bytes(&tensor));
    }
    return qt_for_each(search->count, threads, check_pack, &check) || qt_fail(error, "is damaged");
}

static bool accept_file(const struct qt_pack_search *search, const struct qt_pack_file *file,
                        struct qt_error *error) {
    struct qt_mapped_packs *mapped = map(file);
    if (!mapped)
        return qt_fail(error, "cannot be mapped: %s", strerror(errno));
    if (!matches(search, mapped, error)) {
        unmap(mapped);
        return false;
    }
    size_t users = 0;
    for (const struct qt_wanted_pack *at = search->wanted; at < search->wanted + search->count;
         at++) {
        struct qt_weight *weight = (struct qt_weight *)at->tensor;
        if (!at->entry)
            continue;
        weight->pack = mapped->pages + at->entry->offset;
        weight->mapped = mapped;
        weight->written = true;
        if (weight->give_back == QT_MAPPING_ERASABLE)
            give_back(at);
        users++;
    }
    mapped->users = users;
    if (!users)
        unmap(mapped);
    return true;
}

bool qt_share_pack_file(struct qt_tensor_plan **tensors, size_t count, int threads,
                        struct qt_pack_search *search) {
    *search = (struct qt_pack_search){.wanted = calloc(count + 1, sizeof *search->wanted),
                                      .accept = accept_file,
                                      .threads = threads};
    if (!search->wanted)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct qt_weight *weight = (struct qt_weight *)tensors[i];
        if (*weight->name && qt_would_pack(tensors[i]->planner, &tensors[i]->plan->shape))
            search->wanted[search->count++] = (struct qt_wanted_pack){
                tensors[i], weight->name,
                .sample = qt_sample_digest(weight->blocks, qt_original_bytes(tensors[i]))};
    }
    if (search->count)
        qt_find_pack_file(&qt_planner_races(tensors[0]->planner)->settings, search);
    free(search->wanted);
    search->wanted = NULL;
    return true;
}

void qt_leave_pack_file(struct qt_mapped_packs *mapped) {
    if (!--mapped->users)
        unmap(mapped);
}
