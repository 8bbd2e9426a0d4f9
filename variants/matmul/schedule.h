// How a problem is cut into rounds and pieces, and which pieces a thread takes.
//
// The pieces of a round lie along one line: node by node, in each node's rows block by block, and
// in each block from the top down. Each is as long as it is costly. The line is cut into equal
// portions, which the team shares out, and a portion has the pieces that start in it. So every
// thread gets as much work as the next, however unevenly tokens fall to experts.
#pragma once

#include "variants/matmul/scratch.h"
#include "variants/threads/team.h"

// Who quantizes the columns, and where they are kept.
enum qt_supply {
    QT_BY_EACH,  // one or two columns in all: every thread does, for itself
    QT_BY_TEAM,  // all do together, into the shared scratch, a round at a time
    QT_BY_BLOCK, // many small products: a thread readies just the block that it is working on
};

struct qt_pass;
struct qt_matmul_piece;

// Takes the pieces of a problem in place of qt_multiply_piece. No piece of it splits k.
struct qt_matmul_relay {
    void (*multiply)(struct qt_matmul_relay *relay, const struct qt_pass *pass,
                     const struct qt_matmul_piece *piece, const uint8_t *activations);
    int rows;             // unless 0, pieces start at its multiples, and may be as high as that
    size_t shared_offset; // the run leaves the shared scratch before this alone
};

// Whether a run of one product can find its columns quantized, tile after tile, at the start of the
// shared scratch.
bool qt_takes_quantized(const struct qt_matmul_variant *variant, enum qt_format_id format,
                        int64_t k, int64_t n);

// The same on every thread.
struct qt_matmul_schedule {
    const struct qt_matmul_problem *problem;
    const struct qt_kernel *kernel;
    struct qt_workspace *workspace;
    int nth;
    enum qt_supply supply;
    int tile_rows;
    int64_t row_tiles; // of one product
    int stack;
    int grain; // a piece starts every so many row tiles: only a stack of panels is worth keeping
               // whole
    int64_t block_tiles, round_tiles; // of columns, at most
    int parts;                        // into which threads split k
};

// False if the problem has no outputs.
bool qt_matmul_schedule_of(const struct qt_matmul_variant *variant,
                           const struct qt_matmul_problem *problem,
                           const struct qt_matmul_scratch *scratch, struct qt_workspace *workspace,
                           int nth, struct qt_matmul_schedule *schedule);

// Columns of one product that are multiplied together.
struct qt_column_block {
    const struct qt_product *product;
    int64_t first; // column
    int columns;
    int64_t tile; // of its first column, counted through the round
};

// Moves on to the block that follows, or returns false if there is none.
bool qt_next_block(const struct qt_matmul_schedule *schedule, struct qt_column_block *block);

struct qt_round {
    struct qt_column_block first, last;
    int64_t blocks, tiles;
    int64_t cost; // of one tile of rows by all of its columns
    bool is_last;
};

// Start with zeros, and stop after the round that `is_last`.
void qt_next_round(const struct qt_matmul_schedule *schedule, struct qt_round *round);

struct qt_matmul_piece {
    struct qt_column_block block;
    int64_t first_row;
    int rows; // at most a stack, for a kernel with a panel
    int part; // of k
};

// One thread's way through a round. A stretch is one node's rows by one block.
struct qt_cursor {
    const struct qt_matmul_schedule *schedule;
    const struct qt_round *round;
    struct qt_share share; // of portions

    int node;
    int64_t first_tile, end_tile; // the node's rows
    struct qt_column_block block;
    int64_t start, end; // of the stretch
    int64_t step;       // the length of a grain, or of a part
    int64_t next;       // the step at which the next piece starts
    int64_t limit;      // where the portion ends
};

// Every thread calls this for every round, and then takes pieces until there are none.
void qt_start_cursor(const struct qt_matmul_schedule *schedule, const struct qt_round *round,
                     int ith, struct qt_cursor *cursor);
bool qt_next_piece(struct qt_cursor *cursor, struct qt_matmul_piece *piece);

// Whether one column by this shape has too few tiles to go round the threads of a large machine.
static inline bool qt_matmul_has_few_rows(const struct qt_shape *shape) {
    return !shape->sizes[QT_EXPERTS] && shape->sizes[QT_M] <= 1024 && shape->sizes[QT_K] >= 2048;
}
