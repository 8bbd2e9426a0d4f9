// BF16 weights with BFMMLA, which multiplies 2 columns by 2 rows, 4 deep. Its products are exact,
// its sums round to odd, and it takes subnormal numbers for zeros.
//
// Panels and activations have one layout, [quad][line][4]. A quad is 4 of depth, and a line is a
// row or a column. So a vector is one quad of two lines.
#include "kernels/vectors/neon.h"

#include "kernels/floats/columns.h"
#include "kernels/floats/panel.h"

enum { ROWS = 16, COLUMNS = 6, QUAD = 4, QUAD_BYTES = QUAD * sizeof(uint16_t) };

// In assembly, as compilers disagree on the names of BF16 vector types.
QT_INLINE vfloat add_quads(vfloat sums, vfloat columns, vfloat rows) {
    __asm__("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(columns), "w"(rows));
    return sums;
}

QT_INLINE vfloat low_words(vfloat a, vfloat b) {
    return QT_SHUFFLE(a, b, 0, 1, 4, 5);
}

QT_INLINE vfloat high_words(vfloat a, vfloat b) {
    return QT_SHUFFLE(a, b, 2, 3, 6, 7);
}

// Writes a run of two lines, into an operand that has `lines` of them.
QT_INLINE void interleave(const uint8_t *first, const uint8_t *second, uint8_t *to, int lines) {
    QT_UNROLL
    for (int quad = 0; quad < RUN / QUAD; quad += 2) {
        const vfloat a = load(first + quad * QUAD_BYTES), b = load(second + quad * QUAD_BYTES);
        store(to + quad * lines * QUAD_BYTES, low_words(a, b));
        store(to + (quad + 1) * lines * QUAD_BYTES, high_words(a, b));
    }
}

QT_INLINE size_t offset_of(int depth, int line, int lines) {
    return (size_t)(depth / QUAD * lines + line) * QUAD_BYTES;
}

static void round_columns(const struct qt_format *f, const float *const *x, int columns, int depth,
                          void *out) {
    (void)f;
    for (int c = 0; c < columns; c += 2) {
        for (int start = 0; start < depth; start += RUN) {
            uint16_t rounded[2][RUN];
            for (int i = 0; i < 2; i++)
                round_run(x[QT_MIN(c + i, columns - 1)] + start, depth - start, rounded[i]);
            interleave((const uint8_t *)rounded[0], (const uint8_t *)rounded[1],
                       (uint8_t *)out + offset_of(start, c, COLUMNS), COLUMNS);
        }
    }
}

static void interleave_rows(const struct qt_job *job) {
    for (int row = 0; row < ROWS; row += 2) {
        const uint8_t *first = row_of(job, row), *second = row_of(job, row + 1);
        for (int start = 0; start < job->depth; start += RUN) {
            const size_t at = bytes_of(QT_BF16, start), left = bytes_of(QT_BF16, job->depth) - at;
            float spare[2][RUN];
            interleave(whole_run(QT_BF16, first + at, left, spare[0]),
                       whole_run(QT_BF16, second + at, left, spare[1]),
                       (uint8_t *)job->panel + offset_of(start, row, ROWS), ROWS);
        }
    }
}

// Each sum is 2 columns by 2 rows, so two neighbours hold 4 rows of 2 columns.
QT_INLINE void store_sums(int columns, const struct qt_job *job, vfloat sums[][ROWS / 2]) {
    const bool first = job->first;
    float *const tile = job->sums;
    QT_UNROLL
    for (int c = 0; c < columns; c++) {
        QT_UNROLL
        for (int row = 0; row < ROWS; row += LANES) {
            const vfloat a = sums[c / 2][row / 2], b = sums[c / 2][row / 2 + 1];
            const vfloat own = c % 2 ? high_words(a, b) : low_words(a, b);
            float *out = tile + c * ROWS + row;
            store(out, first ? own : own + load(out));
        }
    }
}

QT_INLINE void multiply_columns(int columns, const struct qt_job *job) {
    vfloat sums[COLUMNS / 2][ROWS / 2] = {0};
    const uint8_t *weights = job->panel, *x = job->activations, *ahead = job->ahead;
    for (int start = 0; start < job->depth; start += RUN) {
        ahead = prefetch_ahead(ahead, job->ahead_lines, RUN);
        KEEP_LOOP
        for (int quad = 0; quad < RUN / QUAD; quad++) {
            QT_UNROLL
            for (int row = 0; row < ROWS; row += 2) {
                const vfloat rows = load(weights + row * QUAD_BYTES);
                QT_UNROLL
                for (int c = 0; c < columns; c += 2)
                    sums[c / 2][row / 2] =
                        add_quads(sums[c / 2][row / 2], load(x + c * QUAD_BYTES), rows);
            }
            weights += ROWS * QUAD_BYTES;
            x += COLUMNS * QUAD_BYTES;
        }
    }
    store_sums(columns, job, sums);
}

static void multiply_tile(const struct qt_job *job) {
    WITH_COLUMNS(job->columns, COLUMNS, multiply_columns, job);
}

bool qt_bf16_bfmmla(const struct qt_format *f, struct qt_kernel *out) {
    *out = (struct qt_kernel){.rows = ROWS,
                              .columns = COLUMNS,
                              .quantize = round_columns,
                              .activation_bytes = offset_of(QT_SUPERBLOCK, 0, COLUMNS),
                              .unpack = interleave_rows,
                              .panel_bytes = offset_of(QT_SUPERBLOCK, 0, ROWS),
                              .reads_rows = true,
                              .multiply = multiply_tile};
    return f->id == QT_BF16;
}

int64_t qt_bf16_peak_bfmmla(int rounds) {
    enum { CHAINS = 24, PRODUCTS = 2 * 2 * QUAD };
    vfloat sums[CHAINS] = {0};
    for (int round = 0; round < rounds; round++) {
        QT_UNROLL
        for (int i = 0; i < CHAINS; i++)
            __asm__ volatile("bfmmla %0.4s, %1.8h, %1.8h" : "+w"(sums[i]) : "w"(splat(0)));
    }
    return (int64_t)rounds * CHAINS * PRODUCTS;
}
