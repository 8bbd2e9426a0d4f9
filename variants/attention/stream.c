// The family `stream`, for generation and small batches. It reads the cache in place, in one pass:
// a tile's keys for all groups, and then its values, so that memory is read in order.
#include "variants/attention/block.h"
#include "variants/revision/revision.h"

static void pack_queries(const struct qt_attention_block *b, int group) {
    const struct qt_attention_problem *p = b->problem;
    uint32_t *words = (uint32_t *)(qt_group_scratch(b, group) + b->division->layout.queries);
    for (int row = 0; row < b->rows; row++, words += b->division->query_words) {
        b->kernel->pack_query(p->k.type, qt_query_of_row(b, group, row), p->k.size, words);
    }
}

// Neighbouring rows that all see some of the tile, and how they are cut into panels.
struct row_run {
    int first, end;
    int height, taller; // the first `taller` panels have one more row
};

struct tile_rows {
    struct row_run runs[QT_MAX_BLOCK_TOKENS / 2];
    int run_count, panel_count;
};

static void find_rows(const struct qt_attention_block *b, const struct qt_tile *tile,
                      struct tile_rows *rows) {
    const int heads = b->division->group_heads;
    rows->run_count = rows->panel_count = 0;
    for (int token = 0; token < b->tokens; token++) {
        const int first = token;
        while (token < b->tokens && tile->seen[token])
            token++;
        if (token == first)
            continue;
        const int count = (token - first) * heads;
        const int panels = QT_DIV_UP(count, b->kernel->stream.max_height);
        rows->runs[rows->run_count++] =
            (struct row_run){first * heads, token * heads, count / panels, count % panels};
        rows->panel_count += panels;
    }
}

// Calls a kernel on each panel of a group.
QT_INLINE void for_each_panel(const struct qt_attention_block *b, const struct tile_rows *rows,
                              int group, qt_attention_panel_fn *kernel,
                              struct qt_attention_panel *panel) {
    const struct qt_division *d = b->division;
    float *scratch = qt_group_scratch(b, group);
    for (const struct row_run *run = rows->runs; run < rows->runs + rows->run_count; run++) {
        for (int row = run->first, i = 0; row < run->end; row += panel->height, i++) {
            panel->height = run->height + (i < run->taller);
            panel->queries = (const uint32_t *)scratch + d->layout.queries + row * d->query_words;
            panel->scores = scratch + d->layout.scores + row * QT_TILE_CELLS;
            panel->decays = scratch + d->layout.decays + row;
            panel->sums = scratch + d->layout.sums + row * d->sum_floats;
            kernel(panel);
        }
    }
}

static void softmax(const struct qt_attention_block *b, const struct qt_tile *tile, int group) {
    const struct qt_group_layout *layout = &b->division->layout;
    const int heads = b->division->group_heads;
    float *scratch = qt_group_scratch(b, group);
    for (int token = 0; token < b->tokens; token++) {
        for (int row = token * heads; tile->seen[token] && row < (token + 1) * heads; row++) {
            const struct qt_softmax job = {.scores = scratch + layout->scores + row * QT_TILE_CELLS,
                                           .count = tile->count,
                                           .seen = &tile->seen[token],
                                           .maxima = scratch + layout->maxima + row,
                                           .totals = scratch + layout->totals + row * QT_MAX_LANES,
                                           .decays = scratch + layout->decays + row};
            if (b->problem->softcap != 0)
                b->kernel->cap_scores(job.scores, job.count, b->problem->softcap);
            if (tile->is_biased)
                qt_add_bias(b, tile, group, row, job.scores, job.count, 1);
            b->kernel->stream.softmax(&job);
        }
    }
}

static void add_tile(const struct qt_attention_block *b, const struct qt_tile *tile,
                     const struct qt_tile *next) {
    const struct qt_attention_problem *p = b->problem;
    const struct qt_attention_steps *steps = &b->kernel->stream;
    struct tile_rows rows;
    find_rows(b, tile, &rows);
    const int calls = QT_MAX(b->groups * rows.panel_count, 1);

    struct qt_prefetch prefetch = qt_plan_prefetch(b, &p->v, tile->values, tile->count,
                                                   calls + (steps->pack_keys ? b->groups : 0));
    struct qt_attention_panel panel = {
        .cache = qt_cache_tile_of(&p->k, tile->keys, tile->count, &prefetch),
        .packed = b->packed_keys,
        .query_words = b->division->query_words,
        .scale = p->scale};
    for (int group = 0; group < b->groups; group++) {
        panel.cache.offset = qt_group_offset(b, &p->k, group);
        if (steps->pack_keys)
            steps->pack_keys(&panel.cache, b->packed_keys);
        for_each_panel(b, &rows, group, steps->score, &panel);
        softmax(b, tile, group);
    }

    prefetch = qt_plan_prefetch(b, &p->k, next->keys, next->count, calls);
    panel.cache = qt_cache_tile_of(&p->v, tile->values, tile->count, &prefetch);
    for (int group = 0; group < b->groups; group++) {
        panel.cache.offset = qt_group_offset(b, &p->v, group);
        for_each_panel(b, &rows, group, steps->accumulate, &panel);
    }
}

static void finish(const struct qt_attention_block *b, int group) {
    const struct qt_division *d = b->division;
    const float *scratch = qt_group_scratch(b, group);
    for (int row = 0; row < b->rows; row++) {
        float total = 0;
        for (int lane = 0; lane < b->kernel->lanes; lane++)
            total += scratch[d->layout.totals + row * QT_MAX_LANES + lane];
        qt_finish_row(b, group, row, scratch + d->layout.sums + row * d->sum_floats,
                      scratch[d->layout.maxima + row], total);
    }
}

struct qt_attention_stages qt_attention_stream_stages(void) {
    return (struct qt_attention_stages){pack_queries, add_tile, finish};
}

const struct qt_attention_family qt_attention_stream = {"stream", false, qt_attention_stream_stages,
                                                        QT_CODE(qt_attention_stream_stages)};
