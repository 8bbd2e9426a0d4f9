// Walks along the columns for a block of tokens, and gathers the cells that they see into tiles.
// A cell that none of them sees is in no tile, and so is never read.
#pragma once

#include "variants/attention/problem.h"

enum {
    QT_MAX_BLOCK_TOKENS = 192,
    // The mask is read this many runs of QT_TILE_CELLS columns at a time, as its rows lie far
    // apart.
    QT_SCANNED_RUNS = 16,
};

struct qt_tile {
    int count;                      // of cells; 0 after the last tile
    int64_t first_column;           // a multiple of the walk's width
    uint8_t columns[QT_TILE_CELLS]; // of each cell, from the first column
    const uint8_t *keys[QT_TILE_CELLS], *values[QT_TILE_CELLS]; // padded as qt_cache_tile says
    bool is_biased; // the mask must be added to the scores, and does not only hide them
    bool is_all_seen;
    uint64_t seen[QT_MAX_BLOCK_TOKENS]; // by token, a bit for each cell
};

struct qt_walk {
    const struct qt_attention_problem *problem;
    const struct qt_attention_kernel *kernel;
    int stream, tokens;
    int64_t first_token;
    int width;                    // columns for each tile; it divides QT_TILE_CELLS
    const uint8_t *keys, *values; // cell 0
    int64_t column, end;

    int64_t scanned, scanned_end; // the columns that the next two describe
    uint32_t biased_runs;
    uint64_t seen[QT_SCANNED_RUNS * QT_MAX_BLOCK_TOKENS]; // [run][token]
};

// Starts at a multiple of QT_TILE_CELLS. The fields before `column` are set.
void qt_start_walk(struct qt_walk *walk, int64_t column, int64_t end);

void qt_next_tile(struct qt_walk *walk, struct qt_tile *tile);

// The runs of QT_TILE_CELLS columns from the first to the last in which a stream sees a cell.
struct qt_runs {
    int64_t first, count;
};

struct qt_runs qt_seen_runs(const struct qt_attention_problem *problem,
                            const struct qt_attention_kernel *kernel, int stream);
