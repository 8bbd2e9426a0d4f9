// The operands on which blocks are verified and timed. Their products run on this CPU's default
// variants, whatever the block's own is.
//
// A dense feed-forward block gives down's outputs, if its hidden values fill down's blocks. Any
// other gives its GLU's, expert after expert; or Q, K and V, one above the other.
#pragma once

#include "variants/block/block.h"

// Rows repeat with this period, so that the reference has few hidden values to find.
enum { QT_BLOCK_PERIOD = 7 * QT_TILE_ROWS, QT_BLOCK_MATRICES = 3 };

// The stored operand has each matrix as its variant reads it, and then a period of native rows.
struct qt_block_matrix {
    int64_t m, k; // m is 0 where there is no down
    size_t offset, slice_bytes, native_offset;
};

struct qt_block_matrix qt_block_matrix_of(const struct qt_shape *shape, int index);

static const struct qt_glu qt_usual_glu = {.kind = QT_SWIGLU};

size_t qt_block_stored_bytes(const struct qt_shape *shape, enum qt_hold hold);
size_t qt_block_input_bytes(const struct qt_shape *shape, int64_t n);
int64_t qt_block_output_rows(const struct qt_shape *shape);
void qt_block_make_stored(const struct qt_shape *shape, void *stored);
void qt_block_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input);
bool qt_block_reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                      struct qt_workspace *workspace, int threads);
void qt_block_run(const struct qt_candidate *variant, const struct qt_operands *operands,
                  struct qt_workspace *workspace, int ith, int nth);
struct qt_expected qt_block_expected(const struct qt_operands *operands, int64_t row,
                                     int64_t column);
