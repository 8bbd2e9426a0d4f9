#include "dispatch/packs.h"

#include "db/resources.h"
#include "dispatch/pages.h"

#include <stdlib.h>

static size_t original_slice_bytes(const struct qt_plan *plan) {
    return qt_row_bytes(plan->shape.format, plan->shape.k) * (size_t)plan->shape.m;
}

static size_t packed_slice_bytes(const struct qt_plan *plan) {
    return QT_DIV_UP(plan->pack_bytes, QT_LINE) * QT_LINE;
}

size_t qt_weight_bytes(const struct qt_weight *weight) {
    return original_slice_bytes(weight->plan) * (size_t)weight->slices;
}

size_t qt_weight_pack_bytes(const struct qt_weight *weight) {
    return packed_slice_bytes(weight->plan) * (size_t)weight->slices;
}

const void *qt_weight_slice(const struct qt_weight *weight, enum qt_layout layout, int64_t slice) {
    return layout == QT_NATIVE ? weight->blocks + slice * original_slice_bytes(weight->plan)
                               : weight->pack + slice * packed_slice_bytes(weight->plan);
}

static int64_t charge_of(const struct qt_weight *weight) {
    const size_t pack = qt_weight_pack_bytes(weight);
    return (int64_t)(pack && weight->plan->reads_original ? pack + qt_weight_bytes(weight) : pack);
}

void qt_packs_init(struct qt_packs *cache, const struct qt_settings *settings) {
    const char *named = getenv("QTUNE_PACK_MB");
    *cache = (struct qt_packs){.lock = PTHREAD_MUTEX_INITIALIZER,
                               .budget = settings->pack_bytes,
                               .default_budget = !named || !*named};
}

const struct qt_plan *qt_packs_plan(const struct qt_packs *cache, struct qt_shelf *shelf,
                                    const struct qt_shape *shape, int64_t slices, int threads) {
    return qt_shelf_plan(shelf, shape, threads, (size_t)(cache->budget / slices));
}

// The budget was set before the model was loaded. Originals that were read into memory or locked
// there, and the KV cache, have since taken their share of what is available.
static int64_t room_left(const struct qt_packs *cache) {
    // At a ulimit it is the host's next allocation that fails, so it keeps half under any budget.
    const int64_t in_limits = (qt_pages_allowed() - cache->bytes) / 2;
    const int64_t room = QT_MIN(cache->budget - cache->charged, in_limits);
    const int64_t available = qt_available_memory("");
    if (!available)
        return room;
    const int64_t without_packs = available + cache->bytes - cache->unwritten;
    return QT_MIN(room, without_packs / (cache->default_budget ? 2 : 1) - cache->bytes);
}

static int by_falling_reward(const void *left, const void *right) {
    const struct qt_weight *a = *(struct qt_weight *const *)left;
    const struct qt_weight *b = *(struct qt_weight *const *)right;
    if (a->plan->reward != b->plan->reward)
        return a->plan->reward > b->plan->reward ? -1 : 1;
    return (a->blocks > b->blocks) - (a->blocks < b->blocks);
}

// An expanded pack takes the room of several plain ones: the least rewarding give way until all
// fit.
static void shrink_to_fit(struct qt_weight **weights, size_t count, int64_t room) {
    for (size_t i = 0; i < count; i++)
        room -= charge_of(weights[i]);
    for (size_t i = count; i-- && room < 0;) {
        struct qt_weight *weight = weights[i];
        const struct qt_plan *plan = weight->plan;
        if (plan->hold != QT_HOLD_EXPANDED)
            continue;
        plan = qt_shelf_plan(weight->shelf, &plan->shape, weight->threads, plan->pack_bytes - 1);
        if (plan && plan->hold == QT_HOLD_PACKED) {
            room += charge_of(weight);
            weight->plan = plan;
            room -= charge_of(weight);
        }
    }
}

static void account(struct qt_packs *cache, struct qt_weight *weight, int sign) {
    const int64_t bytes = sign * (int64_t)qt_weight_pack_bytes(weight);
    cache->charged += sign * charge_of(weight);
    cache->bytes += bytes;
    cache->unwritten += weight->written ? 0 : bytes;
    cache->peak_bytes = QT_MAX(cache->peak_bytes, cache->bytes);
}

// Refuses the packs that do not fit, and returns the bytes of the others' pages.
static size_t refuse_beyond(struct qt_weight **weights, size_t count, int64_t room) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct qt_weight *weight = weights[i];
        if (!weight->plan->pack_bytes)
            continue;
        if (charge_of(weight) > room) {
            weight->refusal = QT_OVER_BUDGET;
            continue;
        }
        room -= charge_of(weight);
        bytes += qt_whole_pages(qt_weight_pack_bytes(weight));
    }
    return bytes;
}

void qt_packs_admit(struct qt_packs *cache, struct qt_weight **weights, size_t count,
                    bool others_read) {
    pthread_mutex_lock(&cache->lock);
    const int64_t room = room_left(cache);
    qsort(weights, count, sizeof(struct qt_weight *), by_falling_reward);
    shrink_to_fit(weights, count, room);
    qsort(weights, count, sizeof(struct qt_weight *), by_falling_reward);

    // One allocation, so that small tensors and the tails of large ones lie in huge pages too.
    const size_t bytes = refuse_beyond(weights, count, room);
    uint8_t *next = bytes ? qt_pages_new(bytes) : NULL;
    struct qt_mapping mapping = {0};
    for (size_t i = 0; i < count; i++) {
        struct qt_weight *weight = weights[i];
        if (!weight->plan->pack_bytes || weight->refusal)
            continue;
        if (!next) {
            weight->refusal = QT_NO_MEMORY;
            continue;
        }
        weight->pack = next;
        next += qt_whole_pages(qt_weight_pack_bytes(weight));
        weight->cache = cache;
        pthread_mutex_init(&weight->writing, NULL);
        if (!others_read && !weight->plan->reads_original)
            weight->give_back = qt_mapping_of(&mapping, weight->blocks, qt_weight_bytes(weight));
        account(cache, weight, 1);
    }
    pthread_mutex_unlock(&cache->lock);
}

void qt_weight_drop_pack(struct qt_weight *weight) {
    if (!weight->pack)
        return;
    qt_pages_free(weight->pack, qt_weight_pack_bytes(weight));
    weight->pack = NULL;
    pthread_mutex_destroy(&weight->writing);
    pthread_mutex_lock(&weight->cache->lock);
    account(weight->cache, weight, -1);
    pthread_mutex_unlock(&weight->cache->lock);
}

static void finish_pack(struct qt_weight *weight) {
    qt_give_back(weight->give_back, weight->blocks, qt_weight_bytes(weight));
    pthread_mutex_lock(&weight->cache->lock);
    weight->cache->unwritten -= (int64_t)qt_weight_pack_bytes(weight);
    atomic_store_explicit(&weight->written, true, memory_order_release);
    pthread_mutex_unlock(&weight->cache->lock);
}

void qt_weight_pack(struct qt_weight *weight, struct qt_team *team, int ith, int nth) {
    const struct qt_shape *shape = &weight->plan->shape;
    const enum qt_layout layout = (enum qt_layout)weight->plan->hold;
    if (ith == 0) {
        pthread_mutex_lock(&weight->writing);
        team->packs = qt_weight_awaits_packing(weight, layout);
    }
    qt_barrier(team->workspace, nth);
    const bool packs = team->packs;
    for (int64_t slice = 0; packs && slice < weight->slices; slice++)
        qt_pack(shape->format, layout, qt_weight_slice(weight, QT_NATIVE, slice),
                qt_row_bytes(shape->format, shape->k), shape->m, shape->k,
                (void *)qt_weight_slice(weight, layout, slice), ith, nth);
    qt_barrier(team->workspace, nth);
    if (ith == 0) {
        if (packs)
            finish_pack(weight);
        pthread_mutex_unlock(&weight->writing);
    }
}
