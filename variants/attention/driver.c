// The driver of every variant: it takes pieces, walks their tiles, and merges the splits.
#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/bytes.h"
#include "variants/attention/block.h"
#include "variants/threads/team.h"

// The start of a thread's scratch.
struct thread_scratch {
    struct qt_walk walk;
    struct qt_tile tiles[2];
    bool is_spoiled[QT_MAX_BLOCK_TOKENS];
    _Alignas(QT_CACHE_LINE) float temporary[QT_TEMPORARY_FLOATS];
    float rest[]; // the packed keys, the packed values, and the groups
};

static size_t packed_floats(const struct qt_attention_cache *cache) {
    return (size_t)QT_DIV_UP(cache->size, QT_MAX_LANES) * QT_MAX_LANES * QT_TILE_CELLS;
}

bool qt_attention_look_up(const struct qt_attention_variant *variant, int format,
                          struct qt_attention_kernel *kernel) {
    const enum qt_cache_type k = qt_attention_k_type(format), v = qt_attention_v_type(format);
    return variant->vector_unit(k, v, kernel) &&
           (!variant->extension || variant->extension(k, v, kernel));
}

bool qt_attention_reserve(struct qt_workspace *workspace,
                          const struct qt_attention_variant *variant,
                          const struct qt_attention_problem *p, int threads) {
    if (p->n == 0)
        return true;
    struct qt_attention_kernel kernel;
    qt_attention_look_up(variant, qt_attention_format(p->k.type, p->v.type), &kernel);
    const struct qt_division d = qt_divide(variant, &kernel, p, 1);
    const size_t floats =
        packed_floats(&p->k) + packed_floats(&p->v) + d.max_block_groups * d.layout.end;
    return qt_workspace_reserve(workspace, sizeof(struct thread_scratch) + floats * sizeof(float),
                                d.partial_bytes, threads);
}

void qt_add_bias(const struct qt_attention_block *b, const struct qt_tile *tile, int group, int row,
                 float *scores, int count, int stride) {
    const struct qt_attention_problem *p = b->problem;
    const int head = qt_head_of_row(b, group, row);
    const uint8_t *mask = qt_mask_row(p, b->stream, qt_token_of_row(b, row), head);
    uint16_t halves[QT_TILE_CELLS] = {0};
    float biases[QT_TILE_CELLS];
    memcpy(halves, mask + tile->first_column * sizeof halves[0],
           (tile->columns[count - 1] + 1) * sizeof halves[0]);
    b->kernel->convert_mask(halves, biases);
    // A slope of 0 would turn minus infinity into NaN.
    const float slope = fmaxf((float)qt_attention_slope(p, head), FLT_MIN);
    for (int cell = 0; cell < count; cell++)
        scores[cell * stride] += slope * biases[tile->columns[cell]];
}

// Combines the results of one row's splits, and its sink, into its output.
static void write_output(const struct qt_attention_block *b, int64_t output_row, int head,
                         const float *sums, const float *maxima_and_totals, int splits) {
    const struct qt_attention_problem *p = b->problem;
    const size_t stride = b->division->partial_floats;
    float top = p->sinks ? p->sinks[head] : -FLT_MAX;
    for (int i = 0; i < splits; i++)
        top = QT_MAX(top, maxima_and_totals[i * stride]);

    float weights[QT_MAX_SPLITS], total = p->sinks ? expf(p->sinks[head] - top) : 0;
    for (int i = 0; i < splits; i++) {
        const float below = maxima_and_totals[i * stride] - top;
        weights[i] = below == 0 ? 1 : below < -80 ? 0 : expf(below);
        total += weights[i] * maxima_and_totals[i * stride + 1];
    }
    for (int i = 0; i < splits; i++)
        weights[i] = total == 0 ? 0 : weights[i] / total;
    b->kernel->combine(sums, stride, weights, splits, p->v.size,
                       p->output + output_row * p->v.size);
}

static float *partial_of(const struct qt_attention_block *b, int64_t output_row, int split) {
    return b->partials + (output_row * b->division->splits + split) * b->division->partial_floats;
}

// Only an exponent of all ones carries into the sign.
static bool are_finite(const float *x, int count) {
    qt_u32x4 carries = {0};
    for (int i = 0; i < count; i += 4)
        carries |= ((qt_u32x4)qt_load128(x + i) & 0x7f800000) + 0x00800000;
    return !((carries[0] | carries[1] | carries[2] | carries[3]) >> 31);
}

void qt_finish_row(const struct qt_attention_block *b, int group, int row, const float *sums,
                   float maximum, float total) {
    const int head = qt_head_of_row(b, group, row), floats = b->division->sum_floats;
    const int64_t output_row = qt_output_row(b, group, row);
    const float maximum_and_total[] = {maximum, total};
    if (!are_finite(sums, b->problem->v.size))
        b->is_spoiled[row / b->division->group_heads] = true;
    if (b->division->splits == 1) {
        write_output(b, output_row, head, sums, maximum_and_total, 1);
        return;
    }
    float *partial = partial_of(b, output_row, b->split);
    memcpy(partial, sums, floats * sizeof(float));
    memcpy(partial + floats, maximum_and_total, sizeof maximum_and_total);
}

static void merge_splits(const struct qt_attention_block *b, int ith, int nth) {
    const struct qt_attention_problem *p = b->problem;
    const int64_t rows = p->streams * p->n * p->heads;
    for (int64_t row = rows * ith / nth; row < rows * (ith + 1) / nth; row++) {
        const float *sums = partial_of(b, row, 0);
        write_output(b, row, (int)(row % p->heads), sums, sums + b->division->sum_floats,
                     b->division->splits);
    }
}

struct worker {
    struct qt_attention_block block;
    struct qt_attention_stages stages;
    struct qt_walk *walk;
    struct qt_tile *tile, *next;
    int64_t block_number, last_piece;
    struct qt_runs runs; // that the splits of the block's stream share out
};

static void select_tokens(struct worker *w, int64_t first, int count) {
    w->block.first_token = w->walk->first_token = first;
    w->block.tokens = w->walk->tokens = count;
    w->block.rows = count * w->block.division->group_heads;
}

static void select_groups(struct worker *w, int first, int count) {
    struct qt_attention_block *b = &w->block;
    const int head = first * b->division->group_heads;
    b->first_group = first;
    b->groups = count;
    w->walk->keys = qt_cache_head(b->problem, &b->problem->k, b->stream, head);
    w->walk->values = qt_cache_head(b->problem, &b->problem->v, b->stream, head);
}

// Streams may differ in length, so each thread's share has some groups of all of them. Later tokens
// see more, and come first, so that the pieces left for others to take are the short ones.
static void select_block(struct worker *w, int64_t number) {
    struct qt_attention_block *b = &w->block;
    const struct qt_attention_problem *p = b->problem;
    const struct qt_division *d = b->division;
    const int stream = (int)(number / d->token_blocks % p->streams);
    const int range = (int)(number / d->token_blocks / p->streams);
    if (d->splits == 1)
        w->runs = (struct qt_runs){0, QT_DIV_UP(p->columns, QT_TILE_CELLS)};
    else if (w->block_number < 0 || stream != b->stream)
        w->runs = qt_seen_runs(p, b->kernel, stream);
    w->block_number = number;

    b->stream = stream;
    const int64_t first_token = (d->token_blocks - 1 - number % d->token_blocks) * d->block_tokens;
    select_tokens(w, first_token, (int)QT_MIN(d->block_tokens, p->n - first_token));
    const int first_group = d->groups * range / d->group_ranges;
    select_groups(w, first_group, d->groups * (range + 1) / d->group_ranges - first_group);

    struct qt_walk *walk = w->walk;
    walk->problem = p;
    walk->kernel = b->kernel;
    walk->stream = stream;
    walk->width = d->tile_width;
}

static int64_t start_of_split(const struct worker *w, int split) {
    const int64_t run = w->runs.first + w->runs.count * split / w->block.division->splits;
    return QT_MIN(run * QT_TILE_CELLS, w->block.problem->columns);
}

static void clear_sums(const struct qt_attention_block *b, int group) {
    const struct qt_group_layout *layout = &b->division->layout;
    float *scratch = qt_group_scratch(b, group);
    memset(scratch + layout->sums, 0, (layout->maxima - layout->sums) * sizeof(float));
    for (size_t i = layout->maxima; i < layout->decays; i++)
        scratch[i] = -FLT_MAX;
}

static void start_walk(struct worker *w) {
    const struct qt_attention_block *b = &w->block;
    qt_start_walk(w->walk, start_of_split(w, b->split), start_of_split(w, b->division->splits));
    qt_next_tile(w->walk, w->tile);
    struct qt_prefetch keys = qt_plan_prefetch(b, &b->problem->k, w->tile->keys, w->tile->count, 1);
    qt_prefetch_lines(&keys, keys.lines);
}

static void add_split(struct worker *w, bool has_new_rows) {
    const struct qt_attention_block *b = &w->block;
    for (int group = 0; group < b->groups; group++) {
        if (has_new_rows)
            w->stages.pack_queries(b, group);
        clear_sums(b, group);
    }
    const int64_t end = start_of_split(w, b->split + 1);
    while (w->tile->count && w->tile->first_column < end) {
        struct qt_tile *tile = w->tile;
        qt_next_tile(w->walk, w->next);
        w->stages.add_tile(b, tile, w->next);
        w->tile = w->next;
        w->next = tile;
    }
}

// A token gives a weight of 0 to the cells that only its neighbours see, and 0 times infinity is
// NaN. So that one sequence's overflow cannot ruin another, such a token is run again alone.
// That uses the scratch of the block's first group, which is finished.
static void redo_spoiled_tokens(struct worker *w, int group) {
    struct qt_attention_block *b = &w->block;
    for (int token = 0; b->tokens > 1 && token < b->tokens; token++) {
        if (!b->is_spoiled[token])
            continue;
        const struct qt_attention_block whole = *b;
        select_tokens(w, whole.first_token + token, 1);
        select_groups(w, whole.first_group + group, 1);
        start_walk(w);
        add_split(w, true);
        w->stages.finish(b, 0);
        *b = whole;
        w->block_number = -1; // the next piece must select its block afresh
    }
}

static void run_piece(struct worker *w, int64_t piece) {
    struct qt_attention_block *b = &w->block;
    const int splits = b->division->splits;
    const bool is_new_block = piece / splits != w->block_number;
    if (is_new_block)
        select_block(w, piece / splits);
    b->split = (int)(piece % splits);
    // A walk goes on into the next split, whose first tile is then prefetched already.
    if (is_new_block || piece != w->last_piece + 1)
        start_walk(w);
    w->last_piece = piece;
    add_split(w, is_new_block);
    for (int group = 0; group < b->groups; group++) {
        memset(b->is_spoiled, false, b->tokens);
        w->stages.finish(b, group);
        redo_spoiled_tokens(w, group);
    }
}

void qt_attention_drive(const struct qt_attention_variant *variant,
                        const struct qt_attention_problem *p, struct qt_workspace *workspace,
                        int ith, int nth) {
    if (p->n == 0)
        return;
    struct qt_attention_kernel kernel;
    qt_attention_look_up(variant, qt_attention_format(p->k.type, p->v.type), &kernel);
    const struct qt_division division = qt_divide(variant, &kernel, p, nth);
    struct thread_scratch *own = (void *)(workspace->own + ith * workspace->own_bytes);
    float *packed_values = own->rest + packed_floats(&p->k);
    struct worker worker = {
        .block = {.problem = p,
                  .kernel = &kernel,
                  .division = &division,
                  .is_spoiled = own->is_spoiled,
                  .group_scratch = packed_values + packed_floats(&p->v),
                  .packed_keys = own->rest,
                  .packed_values = packed_values,
                  .temporary = own->temporary,
                  .partials = (float *)workspace->shared},
        .stages = variant->family->stages(),
        .walk = &own->walk,
        .tile = &own->tiles[0],
        .next = &own->tiles[1],
        .block_number = -1,
    };
    struct qt_share share = qt_share_out(workspace, division.pieces, ith, nth);
    for (int64_t piece; (piece = qt_take_piece(&share)) >= 0;)
        run_piece(&worker, piece);
    if (division.splits > 1) {
        qt_barrier(workspace, nth);
        merge_splits(&worker.block, ith, nth);
    }
    qt_leave(workspace, ith, nth, &(struct qt_leftover){0});
}
