// One piece of work: a stack of output tiles by a block of columns.
//
// Kernels always write whole tiles, into scratch. Only the copy from there knows ragged edges.
#include <string.h>

#include "variants/matmul/driver.h"

static float *output_of(const struct qt_column_block *block, int64_t row, int column) {
    return qt_output_column(block->product, block->first + column) +
           (row - block->product->y_first_row);
}

static void copy_out(const struct qt_pass *pass, const struct qt_column_block *block,
                     const struct qt_job *job, int64_t row, int column) {
    for (int c = 0; c < job->columns; c++) {
        float *y = output_of(block, row, column + c);
        const float *sums = job->sums + c * pass->kernel->rows;
        int done = 0;
        for (; done + QT_TILE_ROWS <= job->rows; done += QT_TILE_ROWS)
            memcpy(y + done, sums + done, QT_TILE_ROWS * sizeof(float));
        for (; done < job->rows; done++)
            y[done] = sums[done];
    }
}

// Columns of y lie far apart, where no hardware prefetcher follows.
static void prefetch_out(const struct qt_column_block *block, const struct qt_job *job, int64_t row,
                         int column) {
    for (int c = 0; c < job->columns; c++)
        for (int r = 0; r < job->rows; r += QT_TILE_ROWS)
            __builtin_prefetch(output_of(block, row, column + c) + r, 1);
}

static void point_at_tiles(struct qt_job *job, const uint8_t *first, size_t tile_bytes) {
    const int last = (job->rows - 1) / QT_TILE_ROWS;
    for (int t = 0; t < QT_MAX_TILES; t++)
        job->tiles[t] = first + QT_MIN(t, last) * tile_bytes;
}

// Points the job at its rows' weights from depth `start` on, as its kernel wants them.
static void find_weights(const struct qt_pass *pass, const struct qt_column_block *block,
                         int64_t row, int64_t start, struct qt_job *job) {
    const struct qt_matmul_problem *problem = pass->problem;
    const enum qt_layout layout = pass->variant->layout;
    const uint8_t *weights = block->product->weights;
    if (layout != QT_NATIVE) {
        weights +=
            row / QT_TILE_ROWS * pass->tile_bytes + start / QT_SUPERBLOCK * pass->superblock_bytes;
        point_at_tiles(job, weights, pass->tile_bytes);
        return;
    }
    weights += row * problem->row_stride + qt_row_bytes(problem->format, start);
    if (!pass->kernel->unpack || pass->kernel->reads_rows) {
        job->tiles[0] = weights;
        job->row_stride = problem->row_stride;
        return;
    }
    uint8_t *transcoded = pass->own + pass->scratch.transcoded;
    qt_pack(problem->format, QT_PACKED, weights, problem->row_stride, job->rows, job->depth,
            transcoded, 0, 1);
    point_at_tiles(job, transcoded, qt_tile_bytes(job->format, QT_PACKED, job->depth));
}

// Spreads the prefetching of the weights that follow a piece over the multiplies of that piece.
struct lookahead {
    const uint8_t *at, *end;
    int lines; // per unit of depth
};

static struct lookahead look_ahead(const struct qt_pass *pass, const struct qt_column_block *block,
                                   int64_t first_row, int rows) {
    const struct qt_matmul_problem *p = pass->problem;
    const struct qt_kernel *kernel = pass->kernel;
    const int64_t next = first_row + rows, next_rows = QT_MIN(p->m - next, rows);
    const size_t bytes = QT_DIV_UP(next_rows, QT_TILE_ROWS) * pass->tile_bytes;
    const size_t units = QT_DIV_UP(rows, kernel->rows) *
                         QT_DIV_UP(block->columns, kernel->columns) * QT_DIV_UP(p->k, QT_UNIT);
    const uint8_t *at = block->product->weights;
    at += next / QT_TILE_ROWS * pass->tile_bytes;
    return (struct lookahead){at, at + bytes, (int)QT_DIV_UP(bytes, units * QT_LINE)};
}

static void multiply(const struct qt_pass *pass, struct lookahead *ahead, struct qt_job *job) {
    job->ahead = ahead->at;
    job->ahead_lines = ahead->at < ahead->end ? ahead->lines : 0;
    ahead->at += (size_t)job->ahead_lines * QT_LINE * (job->depth / QT_UNIT);
    pass->kernel->multiply(job);
}

static void multiply_directly(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                              const uint8_t *activations, struct lookahead *ahead,
                              struct qt_job *job) {
    const struct qt_kernel *kernel = pass->kernel;
    const struct qt_column_block *block = &piece->block;
    job->depth = (int)pass->problem->k;
    job->first = true;
    for (int row = 0; row < piece->rows; row += kernel->rows) {
        job->rows = QT_MIN(piece->rows - row, kernel->rows);
        job->activations = activations;
        find_weights(pass, block, piece->first_row + row, 0, job);
        for (int column = 0; column < block->columns; column += kernel->columns) {
            job->columns = QT_MIN(block->columns - column, kernel->columns);
            prefetch_out(block, job, piece->first_row + row, column);
            multiply(pass, ahead, job);
            copy_out(pass, block, job, piece->first_row + row, column);
            job->activations = (const uint8_t *)job->activations + pass->scratch.tile_bytes;
        }
    }
}

// Cuts the piece's tiles into runs, and reads a superblock of each run in turn. Some CPUs keep more
// lines in flight for two streams than for one. The kernel has one column.
static void multiply_in_streams(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                                const uint8_t *activations, struct qt_job *job) {
    const struct qt_kernel *kernel = pass->kernel;
    const int64_t k = pass->problem->k, end = piece->first_row + piece->rows;
    const int run_rows =
        QT_DIV_UP(piece->rows, kernel->rows * pass->variant->streams) * kernel->rows;
    job->columns = 1;
    for (int64_t top = piece->first_row; top < piece->first_row + run_rows; top += kernel->rows) {
        for (int64_t start = 0; start < k; start += QT_SUPERBLOCK) {
            job->first = start == 0;
            job->depth = (int)QT_MIN(k - start, QT_SUPERBLOCK);
            job->activations = activations + start / QT_SUPERBLOCK * kernel->activation_bytes;
            job->sums = pass->job.sums;
            for (int64_t row = top; row < end; row += run_rows, job->sums += kernel->rows) {
                job->rows = (int)QT_MIN(end - row, kernel->rows);
                find_weights(pass, &piece->block, row, start, job);
                kernel->multiply(job);
                if (start + job->depth == k)
                    copy_out(pass, &piece->block, job, row, 0);
            }
        }
    }
}

// Computes the piece's part of one output tile, each slice of k into sums of its own. Whoever ends
// the last part adds all slices up in their order, so it does not matter who computed which.
static void multiply_slices(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                            int64_t row, int column, const uint8_t *activations,
                            struct qt_job *job) {
    const struct qt_kernel *kernel = pass->kernel;
    const struct qt_matmul_schedule *schedule = &pass->schedule;
    const int slices = pass->scratch.slices, parts = schedule->parts;
    const size_t count = (size_t)kernel->rows * kernel->columns;
    float *sums = (float *)(pass->own + pass->scratch.sums);
    int tally = 0;
    if (parts > 1) {
        tally = (int)(piece->block.tile * schedule->row_tiles + row / kernel->rows);
        sums = (float *)(pass->shared + pass->scratch.partial_sums) + count * slices * tally;
    }
    const int end = slices * (piece->part + 1) / parts;
    for (int slice = slices * piece->part / parts; slice < end; slice++) {
        const int64_t start = (int64_t)slice * pass->scratch.slice_depth;
        job->depth = (int)QT_MIN(pass->problem->k - start, pass->scratch.slice_depth);
        job->activations = activations + start / QT_SUPERBLOCK * kernel->activation_bytes;
        job->sums = sums + slice * count;
        find_weights(pass, &piece->block, row, start, job);
        kernel->multiply(job);
    }
    if (parts > 1 && !qt_finish_part(schedule->workspace, tally, parts))
        return;
    for (int slice = 1; slice < slices; slice++)
        for (int i = 0; i < kernel->rows * job->columns; i++)
            sums[i] += sums[slice * count + i];
    job->sums = sums;
    copy_out(pass, &piece->block, job, row, column);
}

static void multiply_in_slices(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                               const uint8_t *activations, struct qt_job *job) {
    const struct qt_kernel *kernel = pass->kernel;
    job->first = true;
    for (int row = 0; row < piece->rows; row += kernel->rows) {
        const uint8_t *tile = activations;
        job->rows = QT_MIN(piece->rows - row, kernel->rows);
        for (int column = 0; column < piece->block.columns; column += kernel->columns) {
            job->columns = QT_MIN(piece->block.columns - column, kernel->columns);
            multiply_slices(pass, piece, piece->first_row + row, column, tile, job);
            tile += pass->scratch.tile_bytes;
        }
    }
}

// Unpacks the stack's panels from depth `start` on, and passes every tile of columns by them.
static void multiply_panels(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                            const uint8_t *activations, int64_t start, struct lookahead *ahead,
                            struct qt_job *job) {
    const struct qt_kernel *kernel = pass->kernel;
    const struct qt_column_block *block = &piece->block;
    const int64_t first_row = piece->first_row;
    const int rows = piece->rows;
    uint8_t *panels = pass->own + pass->scratch.panels;
    job->depth = (int)QT_MIN(pass->problem->k - start, pass->variant->depth);
    job->first = start == 0;
    const bool last = start + job->depth == pass->problem->k;

    job->panel = panels;
    for (int row = 0; row < rows; row += kernel->rows) {
        job->rows = QT_MIN(rows - row, kernel->rows);
        find_weights(pass, block, first_row + row, start, job);
        kernel->unpack(job);
        job->panel = (uint8_t *)job->panel + pass->scratch.panel_bytes;
    }

    activations += start / QT_SUPERBLOCK * kernel->activation_bytes;
    job->sums = (float *)(pass->own + pass->scratch.sums);
    for (int column = 0; column < block->columns; column += kernel->columns) {
        job->columns = QT_MIN(block->columns - column, kernel->columns);
        job->activations = activations;
        job->panel = panels;
        for (int row = 0; row < rows; row += kernel->rows) {
            job->rows = QT_MIN(rows - row, kernel->rows);
            if (last)
                prefetch_out(block, job, first_row + row, column);
            multiply(pass, ahead, job);
            if (last)
                copy_out(pass, block, job, first_row + row, column);
            if (!(last && job->first))
                job->sums += kernel->rows * kernel->columns;
            job->panel = (uint8_t *)job->panel + pass->scratch.panel_bytes;
        }
        activations += pass->scratch.tile_bytes;
    }
}

void qt_multiply_piece(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                       const uint8_t *activations) {
    struct qt_job job = pass->job;
    if (pass->variant->streams > 1 && piece->block.columns == 1) {
        multiply_in_streams(pass, piece, activations, &job);
        return;
    }
    if (pass->scratch.slices > 1) {
        multiply_in_slices(pass, piece, activations, &job);
        return;
    }
    struct lookahead ahead = look_ahead(pass, &piece->block, piece->first_row, piece->rows);
    if (!pass->kernel->unpack) {
        multiply_directly(pass, piece, activations, &ahead, &job);
        return;
    }
    for (int64_t start = 0; start < pass->problem->k; start += pass->variant->depth)
        multiply_panels(pass, piece, activations, start, &ahead, &job);
}
