#include "variants/attention/walk.h"

#include <string.h>

static uint64_t low_bits(int64_t count) {
    return count >= QT_TILE_CELLS ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

// Adds, to seen[run * stride], the columns that any head of one token sees, and returns the runs
// that are biased. Masks that differ between heads count as biased.
static uint32_t scan_token(const struct qt_attention_problem *p,
                           const struct qt_attention_kernel *kernel, int stream, int64_t token,
                           int64_t first, int columns, uint64_t *seen, size_t stride) {
    const int runs = columns / QT_TILE_CELLS, rest = columns % QT_TILE_CELLS;
    if (!p->mask.data) {
        for (int run = 0; run * QT_TILE_CELLS < columns; run++)
            seen[run * stride] = low_bits(columns - run * QT_TILE_CELLS);
        return 0;
    }
    const int heads = QT_MIN(p->mask.heads, p->heads);
    uint32_t biased = heads > 1 ? UINT32_MAX : 0;
    for (int head = 0; head < heads; head++) {
        const uint8_t *row = qt_mask_row(p, stream, token, head) + first * sizeof(uint16_t);
        if (token + 1 < p->n)
            qt_prefetch_bytes(row + p->mask.token_stride, columns * sizeof(uint16_t));
        biased |= kernel->scan_mask(row, runs, seen, stride);
        if (rest) {
            uint16_t padded[QT_TILE_CELLS];
            for (int i = 0; i < QT_TILE_CELLS; i++)
                padded[i] = QT_MASKED;
            memcpy(padded, row + runs * sizeof padded, rest * sizeof padded[0]);
            biased |= kernel->scan_mask(padded, 1, seen + runs * stride, stride) << runs;
        }
    }
    return biased;
}

static void scan(struct qt_walk *w) {
    const int columns = (int)QT_MIN(w->end - w->column, QT_SCANNED_RUNS * QT_TILE_CELLS);
    w->scanned = w->column;
    w->scanned_end = w->column + columns;
    w->biased_runs = 0;
    memset(w->seen, 0, QT_DIV_UP(columns, QT_TILE_CELLS) * w->tokens * sizeof w->seen[0]);
    for (int token = 0; token < w->tokens; token++)
        w->biased_runs |= scan_token(w->problem, w->kernel, w->stream, w->first_token + token,
                                     w->column, columns, w->seen + token, w->tokens);
}

void qt_start_walk(struct qt_walk *walk, int64_t column, int64_t end) {
    walk->column = walk->scanned = walk->scanned_end = column;
    walk->end = end;
}

// Gathers the cells of the columns that have a bit, and returns the bits of those that exist.
static uint64_t gather_cells(const struct qt_walk *w, uint64_t columns, struct qt_tile *tile) {
    const struct qt_attention_problem p = *w->problem;
    const uint8_t *const keys = w->keys, *const values = w->values;
    const int64_t first = tile->first_column;
    const int stream = w->stream;
    int count = 0;
    for (uint64_t left = columns; left; left &= left - 1) {
        const int column = __builtin_ctzll(left);
        const int64_t cell = qt_cell_of_column(&p, stream, first + column);
        if (cell < 0) {
            columns &= ~((uint64_t)1 << column);
            continue;
        }
        tile->columns[count] = (uint8_t)column;
        tile->keys[count] = keys + cell * p.k.cell_stride;
        tile->values[count++] = values + cell * p.v.cell_stride;
    }
    tile->count = count;
    for (; count % QT_MAX_LANES; count++) {
        tile->keys[count] = tile->keys[count - 1];
        tile->values[count] = tile->values[count - 1];
    }
    return columns;
}

// Turns a token's bits for columns into bits for the tile's cells.
static uint64_t seen_cells(const struct qt_tile *tile, uint64_t gathered, uint64_t columns) {
    columns &= gathered;
    if (columns == gathered)
        return low_bits(tile->count);
    if (!columns || gathered == low_bits(tile->count))
        return columns;
    uint64_t cells = 0;
    for (int i = 0; i < tile->count; i++)
        cells |= (columns >> tile->columns[i] & 1) << i;
    return cells;
}

void qt_next_tile(struct qt_walk *w, struct qt_tile *tile) {
    const int tokens = w->tokens;
    for (tile->count = 0; !tile->count && w->column < w->end; w->column += w->width) {
        if (w->column >= w->scanned_end)
            scan(w);
        const int run = (int)((w->column - w->scanned) / QT_TILE_CELLS);
        const int shift = (int)(w->column % QT_TILE_CELLS);
        const uint64_t *seen = w->seen + run * tokens;
        uint64_t by_any = 0, by_all = UINT64_MAX;
        for (int token = 0; token < tokens; token++) {
            by_any |= seen[token];
            by_all &= seen[token];
        }
        by_any = by_any >> shift & low_bits(w->width);
        if (!by_any)
            continue;
        tile->first_column = w->column;
        const uint64_t gathered = gather_cells(w, by_any, tile);
        tile->is_biased = w->biased_runs >> run & 1;
        tile->is_all_seen = (by_all >> shift & gathered) == gathered;
        for (int token = 0; token < tokens; token++)
            tile->seen[token] = seen_cells(tile, gathered, seen[token] >> shift);
    }
}

static bool is_run_seen(const struct qt_attention_problem *p,
                        const struct qt_attention_kernel *kernel, int stream, int64_t run) {
    const int64_t first = run * QT_TILE_CELLS;
    const int columns = (int)QT_MIN(p->columns - first, QT_TILE_CELLS);
    uint64_t seen = 0;
    for (int64_t token = 0; token < p->n && !seen; token++)
        scan_token(p, kernel, stream, token, first, columns, &seen, 1);
    return seen;
}

struct qt_runs qt_seen_runs(const struct qt_attention_problem *problem,
                            const struct qt_attention_kernel *kernel, int stream) {
    int64_t first = 0, end = QT_DIV_UP(problem->columns, QT_TILE_CELLS);
    while (first < end && !is_run_seen(problem, kernel, stream, first))
        first++;
    while (first < end && !is_run_seen(problem, kernel, stream, end - 1))
        end--;
    return (struct qt_runs){first, end - first};
}
