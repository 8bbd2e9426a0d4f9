#include "variants/matmul/columns.h"

#include <string.h>

enum { CHUNK_DEPTH = 1024, JOBS_PER_THREAD = 8 };

// Quantizes one tile of a block, from depth `start` on.
static void quantize_tile(const struct qt_pass *pass, const struct qt_column_block *block,
                          int64_t tile, int64_t start, int64_t depth, uint8_t *block_tiles) {
    const struct qt_kernel *kernel = pass->kernel;
    const int64_t first = tile * kernel->columns;
    const int columns = (int)QT_MIN(block->columns - first, kernel->columns);
    const float *x[QT_MAX_COLUMNS];
    for (int c = 0; c < columns; c++)
        x[c] = qt_input_column(block->product, block->first + first + c) + start;
    kernel->quantize(&qt_formats[pass->problem->format], x, columns,
                     (int)QT_MIN(pass->problem->k - start, depth),
                     block_tiles + tile * pass->scratch.tile_bytes +
                         start / QT_SUPERBLOCK * kernel->activation_bytes);
}

// Blocks that follow one another, in chunks of a tile by CHUNK_DEPTH.
struct chunks {
    const struct qt_pass *pass;
    const struct qt_column_block *first;
    int64_t per_tile, count;
};

static void quantize_chunks(const void *context, int job, int jobs) {
    const struct chunks *chunks = context;
    const struct qt_pass *pass = chunks->pass;
    struct qt_column_block block = *chunks->first;
    for (int64_t i = chunks->count * job / jobs; i < chunks->count * (job + 1) / jobs; i++) {
        const int64_t tile = i / chunks->per_tile;
        while ((tile - block.tile) * pass->kernel->columns >= block.columns)
            qt_next_block(&pass->schedule, &block);
        quantize_tile(pass, &block, tile - block.tile, i % chunks->per_tile * CHUNK_DEPTH,
                      CHUNK_DEPTH, pass->shared + block.tile * pass->scratch.tile_bytes);
    }
}

static void quantize_together(const struct qt_pass *pass, const struct qt_column_block *first,
                              int64_t tiles) {
    const int nth = pass->schedule.nth;
    const int64_t per_tile = QT_DIV_UP(pass->problem->k, CHUNK_DEPTH);
    const struct chunks chunks = {pass, first, per_tile, tiles * per_tile};
    const int jobs = QT_MIN(JOBS_PER_THREAD * nth, QT_MAX_JOBS);
    qt_do_together(pass->schedule.workspace, (int)QT_MIN(chunks.count, jobs), quantize_chunks,
                   &chunks, pass->ith, nth);
}

void qt_quantize_round(const struct qt_pass *pass, const struct qt_round *round) {
    quantize_together(pass, &round->first, round->tiles);
}

void qt_quantize_sources(const struct qt_pass *pass) {
    const struct qt_sources *sources = &pass->problem->sources;
    const struct qt_product all = {
        .n = sources->count, .x = sources->x, .x_stride = sources->stride};
    quantize_together(pass, &(struct qt_column_block){&all, .columns = (int)all.n},
                      QT_DIV_UP(all.n, pass->kernel->columns));
}

void qt_quantize_own(const struct qt_pass *pass, const struct qt_column_block *block) {
    for (int64_t tile = 0; tile * pass->kernel->columns < block->columns; tile++)
        quantize_tile(pass, block, tile, 0, pass->problem->k, pass->own);
}

// Where a column starts, in tiles that follow one another.
static size_t offset_of(const struct qt_pass *pass, int64_t column) {
    const struct qt_bundles *bundles = &pass->kernel->bundles;
    const size_t tile = column / pass->kernel->columns, in_tile = column % pass->kernel->columns;
    return tile * pass->scratch.tile_bytes + in_tile / bundles->columns * bundles->bytes +
           in_tile % bundles->columns * bundles->lane_bytes;
}

QT_INLINE void copy_lanes(const struct qt_pass *pass, size_t lane_bytes, const uint8_t *from,
                          uint8_t *to) {
    const size_t step = pass->kernel->bundles.columns * lane_bytes;
    const size_t bytes = pass->kernel->bundles.bytes, superblock = pass->kernel->activation_bytes;
    for (size_t start = 0, end = pass->scratch.tile_bytes; start < end; start += superblock)
        for (size_t at = start; at < start + bytes; at += step)
            memcpy(to + at, from + at, lane_bytes);
}

// Narrow lanes are copied with a constant size, which saves a call for each.
static void copy_column(const struct qt_pass *pass, const uint8_t *from, uint8_t *to) {
    const size_t lane_bytes = pass->kernel->bundles.lane_bytes;
    if (lane_bytes == 4)
        copy_lanes(pass, 4, from, to);
    else if (lane_bytes == 8)
        copy_lanes(pass, 8, from, to);
    else
        copy_lanes(pass, lane_bytes, from, to);
}

// The last column also fills the rest of its tile, which a kernel may read.
void qt_gather_own(const struct qt_pass *pass, const struct qt_column_block *block) {
    const struct qt_sources *sources = &pass->problem->sources;
    const int width = pass->kernel->columns, padded = QT_DIV_UP(block->columns, width) * width;
    for (int c = 0; c < padded; c++) {
        const float *x =
            qt_input_column(block->product, block->first + QT_MIN(c, block->columns - 1));
        copy_column(pass, pass->shared + offset_of(pass, (x - sources->x) / sources->stride),
                    pass->own + offset_of(pass, c));
    }
}
