// BF16 weights with AMX: 32 rows by 32 columns. The tiles must be configured for their whole depth.
// Products are exact and are summed in fp32, and subnormal numbers count as zeros.
//
// An A tile is 16 words of 16 columns, and a B tile the same words of 16 rows of the panel. No
// scale intervenes, so the C tiles keep their sums through the whole panel.
#include "kernels/vectors/avx512.h"

#include "kernels/floats/columns.h"
#include "kernels/floats/panel.h"
#include "kernels/x86/amx/instructions.h"

enum { SIZE = 2 * QT_TMM_ROWS, TILES = 4, STEP_WORDS = QT_TMM_ROW_BYTES / 4 };

// The activations are [run][column][word].
typedef float run_of_columns[SIZE][RUN];

static void round_columns(const struct qt_format *f, const float *const *x, int columns, int depth,
                          void *out) {
    (void)f;
    for (int c = 0; c < round_up(columns, QT_TMM_ROWS); c++) {
        run_of_columns *run = out;
        for (int start = 0; start < depth; start += 2 * RUN, run++) {
            if (c < columns)
                load_activations(true, x[c] + start, depth - start, (*run)[c]);
            else
                memset((*run)[c], 0, sizeof(float[RUN]));
        }
    }
}

static void transpose_pairs(const struct qt_job *job) {
    transpose_rows(QT_F32, job, bytes_of(QT_BF16, job->depth), SIZE);
}

// C tile 2a + b takes the product of A tile a and B tile b.
QT_INLINE float *sums_of(const struct qt_job *job, int c) {
    return job->sums + c / 2 * QT_TMM_ROWS * SIZE + c % 2 * LANES;
}

QT_INLINE void multiply_tiles(const struct qt_job *given, int tiles) {
    const struct qt_job job = *given;
    const size_t stride = sizeof(float[SIZE]);
    QT_UNROLL
    for (int c = 0; c < tiles; c++) {
        if (job.first)
            tile_zero(QT_TMM_C + c);
        else
            tile_load(QT_TMM_C + c, sums_of(&job, c), stride);
    }
    const uint8_t *ahead = job.ahead;
    for (size_t word = 0; (int)(2 * word) < job.depth; word += STEP_WORDS) {
        const float *x = (const float *)job.activations + word / RUN * SIZE * RUN + word % RUN;
        const float *weights = (const float *)job.panel + word * SIZE;
        QT_UNROLL
        for (int c = 0; c < tiles; c++) {
            const int a = c / 2, b = c % 2;
            if (b == 0)
                tile_load(QT_TMM_A + a, x + a * QT_TMM_ROWS * RUN, sizeof(float[RUN]));
            if (a == 0)
                tile_load(QT_TMM_B + b, weights + b * LANES, stride);
            tile_dot_bf16(QT_TMM_C + c, QT_TMM_A + a, QT_TMM_B + b);
        }
        ahead = prefetch_ahead(ahead, job.ahead_lines, 2 * STEP_WORDS);
    }
    QT_UNROLL
    for (int c = 0; c < tiles; c++)
        tile_store(QT_TMM_C + c, sums_of(&job, c), stride);
}

static void multiply(const struct qt_job *job) {
    if (job->columns > QT_TMM_ROWS)
        multiply_tiles(job, TILES);
    else
        multiply_tiles(job, TILES / 2);
}

bool qt_bf16_amx(const struct qt_format *f, struct qt_kernel *out) {
    const size_t superblock_bytes = sizeof(uint16_t[QT_SUPERBLOCK][SIZE]);
    *out = (struct qt_kernel){.rows = SIZE,
                              .columns = SIZE,
                              .quantize = round_columns,
                              .activation_bytes = superblock_bytes,
                              .unpack = transpose_pairs,
                              .panel_bytes = superblock_bytes,
                              .reads_rows = true,
                              .multiply = multiply};
    return f->id == QT_BF16;
}
