// Dot products of native rows and a few columns, with lanes along k and no panel.
//
// These wait for memory. A tile's rows follow one another there, and some CPUs read them fastest as
// one stream. Others read a third more from several streams, if each runs for some kilobytes.
#pragma once

#include "kernels/floats/columns.h"
#include "kernels/floats/panel.h"

enum { STREAMS = 4, FEW = REGISTERS > 16 ? 6 : 3, MOST_ROWS = QT_MAX_TILES * QT_TILE_ROWS };

// The address may lie past the weights, which a prefetch does not read.
QT_INLINE void prefetch_bytes(uintptr_t from, size_t bytes) {
    QT_UNROLL
    for (size_t at = 0; at < bytes; at += QT_LINE)
        __builtin_prefetch((const void *)(from + at));
}

// Sums the lanes of each of `count` vectors, a multiple of LANES.
QT_INLINE void store_row_sums(vfloat *rows, int count, float *out) {
    for (int first = 0; first < count; first += LANES)
        store(out + first, sum_each(rows + first));
}

struct dots {
    enum qt_format_id format;
    int streams;
    int width, columns; // of the tile, and those of them that are computed
};

// A tile of one column has too few sums to hide their latency, and so splits each in two.
QT_INLINE int chains_of(struct dots d) {
    return d.width == 1 ? 2 : 1;
}

// Adds the run at depth `at` of each stream's row.
QT_INLINE void add_runs(struct dots d, vfloat sums[STREAMS][FEW], const uint8_t *const *rows,
                        unsigned at, const float *x) {
    QT_UNROLL
    for (int i = 0; i < RUN; i += LANES) {
        vfloat activations[FEW];
        QT_UNROLL
        for (int c = 0; c < d.columns; c++)
            activations[c] = in_register(load(x + c * QT_SUPERBLOCK + i));
        QT_UNROLL
        for (int s = 0; s < d.streams; s++) {
            const vfloat weights = load_floats(d.format, rows[s] + bytes_of(d.format, at), i);
            vfloat *chain = sums[s] + i / LANES % chains_of(d);
            QT_UNROLL
            for (int c = 0; c < d.columns; c++)
                chain[c] = add_product(chain[c], weights, activations[c]);
        }
    }
}

QT_INLINE const float *activations_at(int width, const struct qt_job *job, unsigned at) {
    return (const float *)job->activations + at / QT_SUPERBLOCK * width * QT_SUPERBLOCK +
           at % QT_SUPERBLOCK;
}

// Multiplies one row of each stream, as far as it is whole runs. A stream is `length` rows.
QT_INLINE void dot_rows(struct dots d, const struct qt_job *job, int row, int length,
                        vfloat tile[FEW][MOST_ROWS]) {
    const size_t distance = QT_MIN(job->stream_ahead, d.streams > 1 ? 512 : 1024);
    const size_t left = (length - row) * job->row_stride;
    const size_t leap = (d.streams - 1) * length * job->row_stride;
    const uint8_t *rows[STREAMS];
    vfloat sums[STREAMS][FEW];
    QT_UNROLL
    for (int s = 0; s < d.streams; s++) {
        rows[s] = row_of(job, s * length + row);
        QT_UNROLL
        for (int c = 0; c < d.columns * chains_of(d); c++)
            sums[s][c] = splat(0);
    }
    for (unsigned at = 0; (int)at + RUN <= job->depth; at += RUN) {
        // Past its end, a stream goes on in the next tile.
        size_t ahead = bytes_of(d.format, at) + distance;
        ahead += ahead >= left ? leap : 0;
        QT_UNROLL
        for (int s = 0; s < d.streams; s++)
            prefetch_bytes((uintptr_t)rows[s] + ahead, bytes_of(d.format, RUN));
        add_runs(d, sums, rows, at, activations_at(d.width, job, at));
    }
    QT_UNROLL
    for (int i = 0; i < d.streams * d.columns; i++) {
        const int s = i / d.columns, c = i % d.columns;
        tile[c][s * length + row] = chains_of(d) == 2 ? sums[s][0] + sums[s][1] : sums[s][c];
    }
}

// Few models have rows that end within a run, so one copy of this serves every kernel.
static void add_last_runs(int width, const struct qt_job *job, vfloat tile[FEW][MOST_ROWS]) {
    const enum qt_format_id format = job->format->id;
    const int whole = job->depth / RUN * RUN;
    const float *x = activations_at(width, job, whole);
    for (int row = 0; row < job->rows; row++) {
        float weights[RUN];
        load_run(format, row_of(job, row) + bytes_of(format, whole),
                 bytes_of(format, job->depth - whole), weights);
        for (int c = 0; c < job->columns; c++)
            for (int i = 0; i < RUN; i += LANES)
                tile[c][row] =
                    add_product(tile[c][row], load(weights + i), load(x + c * QT_SUPERBLOCK + i));
    }
}

QT_INLINE void dot_streams(int columns, enum qt_format_id format, int streams, int width,
                           const struct qt_job *job, vfloat tile[FEW][MOST_ROWS]) {
    for (int row = 0, length = QT_DIV_UP(job->rows, streams); row < length; row++)
        dot_rows((struct dots){format, streams, width, columns}, job, row, length, tile);
}

QT_INLINE void dot_format(enum qt_format_id format, int streams, int width,
                          const struct qt_job *job, vfloat tile[FEW][MOST_ROWS]) {
    if (width == 1)
        dot_streams(1, format, streams, width, job, tile);
    else
        WITH_COLUMNS(job->columns, FEW, dot_streams, format, streams, width, job, tile);
}

QT_INLINE void dot_tile(int streams, int width, int height, const struct qt_job *job) {
    vfloat tile[FEW][MOST_ROWS];
    WITH_FORMAT(job->format->id, dot_format, streams, width, job, tile);
    if (job->depth % RUN)
        add_last_runs(width, job, tile);
    for (int c = 0; c < job->columns; c++) {
        for (int row = job->rows; row % LANES; row++)
            tile[c][row] = splat(0);
        store_row_sums(tile[c], round_up(job->rows, LANES), job->sums + c * height);
    }
}

// With one column the height does not matter. With several it is this.
enum { FEW_ROWS = 32 };

static inline void multiply_one_stream(const struct qt_job *job) {
    dot_tile(1, 1, 0, job);
}

static inline void multiply_streams(const struct qt_job *job) {
    dot_tile(STREAMS, 1, 0, job);
}

static inline void multiply_few(const struct qt_job *job) {
    dot_tile(STREAMS, FEW, FEW_ROWS, job);
}

static inline void copy_one(const struct qt_format *f, const float *const *x, int columns,
                            int depth, void *out) {
    (void)f;
    copy_columns(false, 1, x, columns, depth, out);
}

static inline void copy_few(const struct qt_format *f, const float *const *x, int columns,
                            int depth, void *out) {
    (void)f;
    copy_columns(false, FEW, x, columns, depth, out);
}

// A tile of one column is one stream if it has 16 rows, and else four.
QT_INLINE bool describe_gemv(const struct qt_format *f, int rows, int columns,
                             struct qt_kernel *out) {
    *out = (struct qt_kernel){.rows = rows,
                              .columns = columns,
                              .quantize = columns == 1 ? copy_one : copy_few,
                              .activation_bytes = columns * sizeof(float[QT_SUPERBLOCK]),
                              .multiply = columns > 1           ? multiply_few
                                          : rows > QT_TILE_ROWS ? multiply_streams
                                                                : multiply_one_stream};
    return f->is_float;
}

#define GEMV_LOOKUP(name, rows, columns)                                                           \
    bool qt_float_gemv_##name(const struct qt_format *f, struct qt_kernel *out) {                  \
        return describe_gemv(f, rows, columns, out);                                               \
    }
