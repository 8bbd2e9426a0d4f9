// The family `tiles`, for prompts. The lanes of a vector hold rows, so that both products are small
// matrix products and the softmax needs no step across lanes. A tile of the cache is converted once
// for all the rows of a group.
#include "variants/attention/block.h"
#include "variants/revision/revision.h"

static void pack_queries(const struct qt_attention_block *b, int group) {
    const struct qt_attention_problem *p = b->problem;
    const int lanes = b->kernel->lanes, words = b->division->query_words;
    float *packed = qt_group_scratch(b, group) + b->division->layout.queries;
    for (int first = 0; first < b->rows; first += lanes) {
        const uint8_t *rows[QT_MAX_LANES];
        for (int lane = 0; lane < lanes; lane++) {
            const int row = first + lane;
            if (row >= b->rows) { // the results of spare lanes are never used
                rows[lane] = rows[0];
                continue;
            }
            if (row + lanes < b->rows)
                qt_prefetch_bytes(qt_query_of_row(b, group, row + lanes),
                                  p->k.size * sizeof(float));
            uint32_t *out = (uint32_t *)b->temporary + lane * words;
            b->kernel->pack_query(p->k.type, qt_query_of_row(b, group, row), p->k.size, out);
            rows[lane] = (const uint8_t *)out;
        }
        b->kernel->transpose(rows, words, packed + first * words, lanes);
    }
}

// The cells that any of some rows sees.
static uint64_t seen_by_rows(const struct qt_attention_block *b, const struct qt_tile *tile,
                             int first, int count) {
    if (tile->is_all_seen)
        return tile->seen[0];
    const int heads = b->division->group_heads, last = (QT_MIN(first + count, b->rows) - 1) / heads;
    uint64_t seen = 0;
    for (int token = first / heads; token <= last; token++)
        seen |= tile->seen[token];
    return seen;
}

static void softmax(const struct qt_attention_block *b, const struct qt_tile *tile, int group,
                    int first, float *scores, int count) {
    const struct qt_group_layout *layout = &b->division->layout;
    const int lanes = b->kernel->lanes, rows = QT_MIN(lanes, b->rows - first);
    float *scratch = qt_group_scratch(b, group);
    if (b->problem->softcap != 0)
        b->kernel->cap_scores(scores, count * lanes, b->problem->softcap);
    for (int lane = 0; tile->is_biased && lane < rows; lane++)
        qt_add_bias(b, tile, group, first + lane, scores + lane, count, lanes);

    uint64_t seen[QT_MAX_LANES];
    if (!tile->is_all_seen) {
        const int heads = b->division->group_heads;
        int token = first / heads, head = first % heads;
        for (int lane = 0; lane < lanes; lane++) {
            seen[lane] = lane < rows ? tile->seen[token] : 0;
            if (++head == heads) {
                head = 0;
                token++;
            }
        }
    }
    b->kernel->tiles.softmax(&(struct qt_softmax){.scores = scores,
                                                  .count = count,
                                                  .seen = tile->is_all_seen ? NULL : seen,
                                                  .maxima = scratch + layout->maxima + first,
                                                  .totals = scratch + layout->totals + first,
                                                  .decays = scratch + layout->decays + first});
}

// The height of the next panel. Where it can, it avoids leaving a single vector, which is slow.
static int panel_height(int vectors_left, int most) {
    return vectors_left == most + 1 && most > 2 ? most - 1 : QT_MIN(vectors_left, most);
}

// A panel leaves out vectors that see nothing of the tile, and the cells after the last that it
// sees. Neither changes a bit of the result.
static void add_to_group(const struct qt_attention_block *b, const struct qt_tile *tile, int group,
                         struct qt_attention_panel *keys, struct qt_attention_panel *values) {
    const struct qt_division *d = b->division;
    const struct qt_attention_steps *steps = &b->kernel->tiles;
    const int lanes = b->kernel->lanes;
    float *scratch = qt_group_scratch(b, group);
    for (int first = 0; first < b->rows;) {
        const int most = panel_height(QT_DIV_UP(b->rows - first, lanes), steps->max_height);
        uint64_t seen = 0;
        int height = 0;
        for (; height < most; height++) {
            const uint64_t more = seen_by_rows(b, tile, first + height * lanes, lanes);
            if (!more)
                break;
            seen |= more;
        }
        if (height) {
            const int count = QT_TILE_CELLS - __builtin_clzll(seen);
            keys->height = values->height = height;
            keys->cache.count = values->cache.count = count;
            keys->queries = (const uint32_t *)scratch + d->layout.queries + first * d->query_words;
            steps->score(keys);
            for (int v = 0; v < height; v++)
                softmax(b, tile, group, first + v * lanes, keys->scores + v * lanes * QT_TILE_CELLS,
                        count);
            values->decays = scratch + d->layout.decays + first;
            values->sums = scratch + d->layout.sums + first * d->sum_floats;
            steps->accumulate(values);
        }
        first += QT_MAX(height, 1) * lanes;
    }
}

static void add_tile(const struct qt_attention_block *b, const struct qt_tile *tile,
                     const struct qt_tile *next) {
    const struct qt_attention_problem *p = b->problem;
    const struct qt_attention_steps *steps = &b->kernel->tiles;
    const int calls = b->groups * (1 + QT_DIV_UP(b->rows, steps->max_height * b->kernel->lanes));
    struct qt_prefetch next_keys = qt_plan_prefetch(b, &p->k, next->keys, next->count, calls);
    struct qt_prefetch next_values = qt_plan_prefetch(b, &p->v, next->values, next->count, calls);
    struct qt_attention_panel keys = {.packed = b->packed_keys,
                                      .scores = b->temporary,
                                      .query_words = b->division->query_words,
                                      .scale = p->scale};
    struct qt_attention_panel values = {.packed = b->packed_values, .scores = b->temporary};
    for (int group = 0; group < b->groups; group++) {
        keys.cache = qt_cache_tile_of(&p->k, tile->keys, tile->count, &next_keys);
        keys.cache.offset = qt_group_offset(b, &p->k, group);
        values.cache = qt_cache_tile_of(&p->v, tile->values, tile->count, &next_values);
        values.cache.offset = qt_group_offset(b, &p->v, group);
        steps->pack_values(&values.cache, b->packed_values);
        steps->pack_keys(&keys.cache, b->packed_keys);
        add_to_group(b, tile, group, &keys, &values);
    }
}

static void finish(const struct qt_attention_block *b, int group) {
    const struct qt_division *d = b->division;
    const int lanes = b->kernel->lanes, floats = d->sum_floats;
    const float *scratch = qt_group_scratch(b, group);
    for (int first = 0; first < b->rows; first += lanes) {
        const float *sums = scratch + d->layout.sums + first * floats;
        for (int row = first + lanes; d->splits == 1 && row < QT_MIN(first + 2 * lanes, b->rows);
             row++)
            qt_prefetch_bytes(b->problem->output +
                                  qt_output_row(b, group, row) * b->problem->v.size,
                              floats * sizeof(float));
        for (int index = 0; index < floats; index += lanes) {
            const uint8_t *vectors[QT_MAX_LANES];
            for (int i = 0; i < lanes; i++)
                vectors[i] = (const uint8_t *)(sums + (index + i) * lanes);
            b->kernel->transpose(vectors, lanes, b->temporary + index, floats);
        }
        for (int row = first; row < QT_MIN(first + lanes, b->rows); row++)
            qt_finish_row(b, group, row, b->temporary + (row - first) * floats,
                          scratch[d->layout.maxima + row], scratch[d->layout.totals + row]);
    }
}

struct qt_attention_stages qt_attention_tiles_stages(void) {
    return (struct qt_attention_stages){pack_queries, add_tile, finish};
}

const struct qt_attention_family qt_attention_tiles = {"tiles", true, qt_attention_tiles_stages,
                                                       QT_CODE(qt_attention_tiles_stages)};
