#include "variants/attention/division.h"

#include "variants/attention/block.h"

enum {
    // The columns are split until there is work for this many threads...
    FED_THREADS = QT_MAX_SPLITS,
    PANEL_ROWS = 48, // ...if each takes this many rows of a group...
    // ...but a shorter split would spend too much of its time on its partial result.
    SPLIT_COLUMNS = 256,
    PIECES_PER_THREAD = 6,
    // Both of these stay in the second-level cache: a block's queries and sums, and the K and V of
    // a
    // tile, of which the next is on its way.
    BLOCK_BYTES_PER_ROW = 1536,
    TILE_BYTES = 128 << 10,
};

static size_t round_up(size_t count, size_t unit) {
    return QT_DIV_UP(count, unit) * unit;
}

static int power_of_two_below(int64_t x) {
    return 1 << (63 - __builtin_clzll((uint64_t)x));
}

static void split_columns(const struct qt_attention_problem *p, struct qt_division *d) {
    const int64_t panels = p->streams * d->groups * QT_DIV_UP(p->n * d->group_heads, PANEL_ROWS);
    const int most =
        power_of_two_below(QT_MIN(2 * QT_DIV_UP(FED_THREADS, panels) - 1, FED_THREADS));
    const int64_t worthwhile =
        QT_MAX(p->columns / SPLIT_COLUMNS, p->columns >= SPLIT_COLUMNS ? 2 : 1);
    d->splits = QT_MIN(most, power_of_two_below(worthwhile));
    d->partial_floats = d->sum_floats + QT_MAX_LANES;
    if (most > 1)
        d->partial_bytes = sizeof(float) * most * p->streams * p->n * p->heads * d->partial_floats;
}

static struct qt_group_layout lay_out(const struct qt_attention_family *family,
                                      const struct qt_division *d, size_t rows) {
    const bool streams = !family->has_rows_in_lanes;
    const size_t padded = round_up(rows, QT_MAX_LANES), held = streams ? rows : padded;
    struct qt_group_layout l = {0};
    l.sums = round_up(held * d->query_words, QT_MAX_LANES);
    l.totals = l.sums + held * d->sum_floats;
    l.maxima = l.totals + (streams ? rows * QT_MAX_LANES : padded);
    l.decays = l.maxima + padded;
    l.scores = l.decays + padded;
    l.end = l.scores + (streams ? rows * QT_TILE_CELLS : 0);
    return l;
}

// Heads that do not lie side by side gain nothing from being read together.
static bool has_adjacent_heads(const struct qt_attention_cache *cache) {
    return cache->heads == 1 || cache->head_stride <= cache->cell_stride;
}

static void fit_groups(const struct qt_attention_variant *variant,
                       const struct qt_attention_problem *p, struct qt_division *d) {
    const size_t cell_bytes =
        qt_cache_bytes(p->k.type, p->k.size) + qt_cache_bytes(p->v.type, p->v.size);
    d->tile_width = QT_TILE_CELLS;
    size_t most = d->groups;
    if (variant->family->has_rows_in_lanes) {
        most = QT_MIN(most, TILE_BYTES / (QT_TILE_CELLS * cell_bytes));
    } else { // whole cells of a narrow tile are read faster than parts of a wide one
        while (d->tile_width > QT_MAX_LANES && d->tile_width * d->groups * cell_bytes > TILE_BYTES)
            d->tile_width /= 2;
    }
    const size_t rows =
        variant->family->has_rows_in_lanes ? variant->block_rows : QT_MAX_BLOCK_TOKENS;
    most = QT_MIN(most, BLOCK_BYTES_PER_ROW * rows / (d->layout.end * sizeof(float)));
    d->max_block_groups =
        has_adjacent_heads(&p->k) && has_adjacent_heads(&p->v) ? QT_MAX(most, 1) : 1;
}

static int64_t count_pieces(const struct qt_attention_problem *p, const struct qt_division *d) {
    return (int64_t)p->streams * d->group_ranges * QT_DIV_UP(p->n, d->block_tokens) * d->splits;
}

// The splits of a stream are equally long, so then equal shares of the pieces are enough.
static bool feeds(const struct qt_attention_problem *p, const struct qt_division *d, int threads) {
    const int64_t pieces = count_pieces(p, d);
    const bool is_even = d->block_tokens >= p->n && pieces / p->streams % threads == 0;
    return threads == 1 || pieces >= PIECES_PER_THREAD * threads || is_even;
}

struct qt_division qt_divide(const struct qt_attention_variant *variant,
                             const struct qt_attention_kernel *kernel,
                             const struct qt_attention_problem *p, int threads) {
    struct qt_division d = {.group_heads = qt_attention_group(p),
                            .query_words = kernel->query_words(p->k.size),
                            .sum_floats = (int)round_up(p->v.size, QT_MAX_LANES)};
    d.groups = p->heads / d.group_heads;
    split_columns(p, &d);

    const int rows = QT_MIN(variant->block_rows, QT_MAX_BLOCK_TOKENS);
    d.block_tokens = (int)QT_MIN(QT_MAX(rows / d.group_heads, 1), p->n);
    d.layout = lay_out(variant->family, &d, (size_t)d.block_tokens * d.group_heads);
    fit_groups(variant, p, &d);

    d.group_ranges = QT_DIV_UP(d.groups, d.max_block_groups);
    while (d.group_ranges < d.groups && !feeds(p, &d, threads))
        d.group_ranges++;
    while (variant->family->has_rows_in_lanes && !feeds(p, &d, threads) &&
           d.block_tokens / 2 * d.group_heads >= PANEL_ROWS)
        d.block_tokens = QT_DIV_UP(d.block_tokens, 2);
    d.token_blocks = QT_DIV_UP(p->n, d.block_tokens);
    d.pieces = count_pieces(p, &d);
    return d;
}
