// Native rows to a panel, which is [word][row]: each vector holds one word of neighbouring rows.
#pragma once

#include "kernels/floats/values.h"

// Writes a run of LANES rows as [word][row], in a panel that is `height` rows high.
QT_INLINE void store_transposed(const float *runs, float *to, int height) {
    const uint8_t *rows[LANES];
    QT_UNROLL
    for (int row = 0; row < LANES; row++)
        rows[row] = (const uint8_t *)(runs + row * RUN);
    for (int word = 0; word < RUN; word += 4) {
        vfloat words[4];
        load_transposed(rows, word * sizeof(float), words);
        QT_UNROLL
        for (int i = 0; i < 4; i++)
            store(to + (word + i) * height, words[i]);
    }
}

// Rows past the job's last repeat it.
QT_INLINE const uint8_t *row_of(const struct qt_job *job, int row) {
    return job->tiles[0] + QT_MIN(row, job->rows - 1) * job->row_stride;
}

// Reads `bytes` of each row. Pairs of BF16 weights are moved as if they were F32.
QT_INLINE void transpose_rows(enum qt_format_id format, const struct qt_job *job, size_t bytes,
                              int height) {
    for (int first = 0; first < height; first += LANES) {
        const uint8_t *rows[LANES];
        for (int row = 0; row < LANES; row++)
            rows[row] = row_of(job, first + row);
        float *to = (float *)job->panel + first;
        for (size_t at = 0; at < bytes; at += bytes_of(format, RUN), to += RUN * height) {
            _Alignas(QT_LINE) float runs[LANES * RUN];
            for (int row = 0; row < LANES; row++)
                load_run(format, rows[row] + at, bytes - at, runs + row * RUN);
            store_transposed(runs, to, height);
        }
    }
}

QT_INLINE void widen_rows(enum qt_format_id format, const struct qt_job *job, int height) {
    transpose_rows(format, job, bytes_of(format, job->depth), height);
}

// A panel kernel's share of the job's prefetching, for `depth` of its weights.
QT_INLINE const uint8_t *prefetch_ahead(const uint8_t *ahead, int lines, int depth) {
    for (int i = 0; i < lines * (depth / QT_UNIT); i++, ahead += QT_LINE)
        __builtin_prefetch(ahead, 0, 2);
    return ahead;
}
