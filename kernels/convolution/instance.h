// The convolution's kernels, for the vector unit whose header comes first.
#pragma once

#include "kernels/convolution/kernel.h"
#include "kernels/vectors/vectors.h"

enum { WIDTH = QT_CONVOLUTION_CHANNELS, TILE_TOKENS = 32, FLOATS_PER_LINE = 16 };

// Of any size. A ragged last group of columns goes over some of the one before it again.
static void transpose_any(const float *from, size_t from_stride, int rows, int columns, float *to,
                          size_t to_stride) {
    const int whole = columns < 4 ? 0 : rows / LANES * LANES;
    transpose_floats(from, from_stride, whole, columns / 4 * 4, to, to_stride);
    if (whole && columns % 4)
        transpose_floats(from + columns - 4, from_stride, whole, 4, to + (columns - 4) * to_stride,
                         to_stride);
    for (int row = whole; row < rows; row++)
        for (int column = 0; column < columns; column++)
            to[column * to_stride + row] = from[row * from_stride + column];
}

// Neither tokens nor so many windows are streams that a hardware prefetcher follows.
QT_INLINE void prefetch_tile(const struct qt_convolution_job *job, int64_t first) {
    const int64_t length = job->taps - 1 + job->n, end = QT_MIN(first + TILE_TOKENS, job->n);
    for (int64_t t = first; t < end; t++)
        for (int c = 0; c < job->channels; c += FLOATS_PER_LINE)
            __builtin_prefetch(job->tokens + t * job->token_stride + c, 0, 2);
    for (int64_t t = first; t < end; t += FLOATS_PER_LINE)
        for (int c = 0; c < job->channels; c++)
            __builtin_prefetch(job->windows + c * length + job->taps - 1 + t, 0, 2);
}

static void join_windows(const struct qt_convolution_job *job) {
    const int earlier = job->taps - 1;
    const int64_t length = earlier + job->n;
    for (int i = 0; i < earlier; i++)
        for (int c = 0; c < job->channels; c++)
            job->windows[c * length + i] = job->constants[c * earlier + i];
    for (int64_t first = 0; first < job->n; first += TILE_TOKENS) {
        prefetch_tile(job, first + TILE_TOKENS);
        transpose_any(job->tokens + first * job->token_stride, job->token_stride,
                      (int)QT_MIN(job->n - first, TILE_TOKENS), job->channels,
                      job->windows + earlier + first, length);
    }
}

// The taps are added in their order, as in ggml.
QT_INLINE void filter_token(const float *values, const float *weights, int taps, float *out) {
    vfloat sums[WIDTH / LANES] = {{0}};
    for (int tap = 0; tap < taps; tap++, values += WIDTH, weights += WIDTH) {
        QT_UNROLL
        for (int v = 0; v < WIDTH / LANES; v++)
            sums[v] = add_product(sums[v], load(values + v * LANES), load(weights + v * LANES));
    }
    QT_UNROLL
    for (int v = 0; v < WIDTH / LANES; v++)
        store(out + v * LANES, sums[v]);
}

static void filter_windows(const struct qt_convolution_job *job) {
    _Alignas(64) float weights[QT_MAX_TAPS * WIDTH], values[(TILE_TOKENS + QT_MAX_TAPS) * WIDTH];
    const int taps = job->taps, channels = job->channels;
    if (channels < WIDTH) {
        memset(weights, 0, sizeof weights);
        memset(values, 0, sizeof values);
    }
    transpose_any(job->constants, taps, channels, taps, weights, WIDTH);
    for (int64_t first = 0; first < job->n; first += TILE_TOKENS) {
        const int count = (int)QT_MIN(job->n - first, TILE_TOKENS);
        prefetch_tile(job, first + TILE_TOKENS);
        transpose_any(job->windows + first, taps - 1 + job->n, channels, taps - 1 + count, values,
                      WIDTH);
        for (int t = 0; t < count; t++) {
            float *token = job->tokens + (first + t) * job->token_stride, ragged[WIDTH];
            filter_token(values + t * WIDTH, weights, taps, channels < WIDTH ? ragged : token);
            if (channels < WIDTH)
                memcpy(token, ragged, channels * sizeof(float));
        }
    }
}

const struct qt_convolution_kernel FOR_UNIT(qt_convolution_kernel) = {join_windows, filter_windows};
