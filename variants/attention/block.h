// The block that a thread works on, and what the two families of variants do with it.
#pragma once

#include "variants/attention/division.h"
#include "variants/attention/walk.h"

// A group's rows are numbered token * group_heads + head, both counted within the block and group.
struct qt_attention_block {
    const struct qt_attention_problem *problem;
    const struct qt_attention_kernel *kernel;
    const struct qt_division *division;
    int stream, tokens, first_group, groups, rows;
    int64_t first_token;
    int split;
    bool *is_spoiled; // by token; qt_finish_row sets it where a row's sums are not finite

    // Scratch. The first holds a qt_group_layout for each group, and the last is shared.
    float *group_scratch;
    float *packed_keys, *packed_values;
    float *temporary; // QT_TEMPORARY_FLOATS
    float *partials;
};

enum { QT_TEMPORARY_FLOATS = QT_MAX_LANES * QT_MAX_HEAD_SIZE };

struct qt_attention_stages {
    void (*pack_queries)(const struct qt_attention_block *block, int group);
    // Adds a tile to the sums of all groups, and prefetches the next, which may be empty.
    void (*add_tile)(const struct qt_attention_block *block, const struct qt_tile *tile,
                     const struct qt_tile *next);
    // Calls qt_finish_row for each row.
    void (*finish)(const struct qt_attention_block *block, int group);
};

struct qt_attention_family {
    const char *name;
    bool has_rows_in_lanes;
    struct qt_attention_stages (*stages)(void);
    const char *code; // the mark of `stages`
};

extern const struct qt_attention_family qt_attention_tiles, qt_attention_stream;

// False if the variant does not take the format.
bool qt_attention_look_up(const struct qt_attention_variant *variant, int format,
                          struct qt_attention_kernel *kernel);

static inline float *qt_group_scratch(const struct qt_attention_block *b, int group) {
    return b->group_scratch + group * b->division->layout.end;
}

static inline int qt_head_of_row(const struct qt_attention_block *b, int group, int row) {
    return (b->first_group + group) * b->division->group_heads + row % b->division->group_heads;
}

static inline int64_t qt_token_of_row(const struct qt_attention_block *b, int row) {
    return b->first_token + row / b->division->group_heads;
}

static inline const float *qt_query_of_row(const struct qt_attention_block *b, int group, int row) {
    return qt_query_of(b->problem, b->stream, qt_token_of_row(b, row),
                       qt_head_of_row(b, group, row));
}

static inline int64_t qt_output_row(const struct qt_attention_block *b, int group, int row) {
    const struct qt_attention_problem *p = b->problem;
    return (b->stream * p->n + qt_token_of_row(b, row)) * p->heads + qt_head_of_row(b, group, row);
}

// Bytes from the block's first head of a cell to a group's.
static inline size_t qt_group_offset(const struct qt_attention_block *b,
                                     const struct qt_attention_cache *cache, int group) {
    const int groups = b->division->groups;
    if (cache->heads == groups)
        return group * cache->head_stride;
    const int sharing = groups / cache->heads;
    return ((b->first_group + group) / sharing - b->first_group / sharing) * cache->head_stride;
}

static inline struct qt_cache_tile qt_cache_tile_of(const struct qt_attention_cache *cache,
                                                    const uint8_t *const *cells, int count,
                                                    struct qt_prefetch *prefetch) {
    return (struct qt_cache_tile){cells, 0, count, cache->size, cache->type, prefetch};
}

// Plans to fetch the block's heads of some cells, in the course of `calls` calls of a kernel.
static inline struct qt_prefetch qt_plan_prefetch(const struct qt_attention_block *b,
                                                  const struct qt_attention_cache *cache,
                                                  const uint8_t *const *cells, int count,
                                                  int calls) {
    const size_t span =
        qt_group_offset(b, cache, b->groups - 1) + qt_cache_bytes(cache->type, cache->size);
    const size_t lines = count * QT_DIV_UP(span + span % QT_PREFETCH_LINE, QT_PREFETCH_LINE);
    return (struct qt_prefetch){
        .next = cells, .last = cells + count, .span = span, .lines = QT_DIV_UP(lines, calls)};
}

// Adds the mask to the first `count` scores of a row, which lie `stride` floats apart.
void qt_add_bias(const struct qt_attention_block *block, const struct qt_tile *tile, int group,
                 int row, float *scores, int count, int stride);

// Writes a row's output, or its partial result if the columns are split.
void qt_finish_row(const struct qt_attention_block *block, int group, int row, const float *sums,
                   float maximum, float total);
