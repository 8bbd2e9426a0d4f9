// The float kernels for POWER10. A tile is 16 rows by 8 columns, on all 8 accumulators.
//
// xvf32gerpp adds the outer product of 4 columns and 4 rows. xvbf16ger2pp does so for words that
// are pairs of BF16. Activations are laid out as a panel is, [word][column].
#include "kernels/vectors/vsx.h"

#include "kernels/floats/dequantize.h"
#include "kernels/floats/gemv.h"

enum { ROWS = 16, COLUMNS = 8, VECTORS = ROWS / LANES, ACCUMULATORS = 8 };

typedef __vector unsigned char operand;

// Columns past the last repeat it.
QT_INLINE void transpose_columns(bool pairs, const float *const *x, int columns, int depth,
                                 float *out) {
    for (int first = 0; first < COLUMNS; first += LANES) {
        float *to = out + first;
        for (int start = 0; start < depth; start += RUN * per_word(pairs), to += RUN * COLUMNS) {
            float runs[LANES * RUN];
            for (int c = 0; c < LANES; c++)
                load_activations(pairs, x[QT_MIN(first + c, columns - 1)] + start, depth - start,
                                 runs + c * RUN);
            store_transposed(runs, to, COLUMNS);
        }
    }
}

QT_INLINE void add_outer_product(bool pairs, __vector_quad *sums, vfloat columns, vfloat rows) {
    if (pairs)
        __builtin_mma_xvbf16ger2pp(sums, (operand)columns, (operand)rows);
    else
        __builtin_mma_xvf32gerpp(sums, (operand)columns, (operand)rows);
}

QT_INLINE void multiply_words(bool pairs, const struct qt_job *job) {
    __vector_quad sums[ACCUMULATORS];
    QT_UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        __builtin_mma_xxsetaccz(&sums[i]);
    const float *weights = job->panel, *x = job->activations;
    const uint8_t *ahead = job->ahead;
    int left = job->depth;
    do {
        ahead = prefetch_ahead(ahead, job->ahead_lines, RUN * per_word(pairs));
        KEEP_LOOP
        for (int word = 0; word < RUN; word++, weights += ROWS, x += COLUMNS) {
            QT_UNROLL
            for (int i = 0; i < ACCUMULATORS; i++)
                add_outer_product(pairs, &sums[i], load(x + i / VECTORS * LANES),
                                  load(weights + i % VECTORS * LANES));
        }
    } while ((left -= RUN * per_word(pairs)) > 0);

    // With a branch among the drains, GCC 12 drains an accumulator twice, which is undefined.
    vfloat drained[ACCUMULATORS][LANES];
    QT_UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        __builtin_mma_disassemble_acc(drained[i], &sums[i]);
    __asm__ volatile("" : : "r"(drained) : "memory");

    const bool first = job->first;
    float *const tile = job->sums;
    for (int i = 0; i < ACCUMULATORS; i++) {
        QT_UNROLL
        for (int c = 0; c < LANES; c++) {
            float *out = tile + (i / VECTORS * LANES + c) * ROWS + i % VECTORS * LANES;
            store(out, first ? drained[i][c] : drained[i][c] + load(out));
        }
    }
}

static void multiply_floats(const struct qt_job *job) {
    multiply_words(false, job);
}

static void multiply_pairs(const struct qt_job *job) {
    multiply_words(true, job);
}

static void copy_floats(const struct qt_format *f, const float *const *x, int columns, int depth,
                        void *out) {
    (void)f;
    transpose_columns(false, x, columns, depth, out);
}

static void round_pairs(const struct qt_format *f, const float *const *x, int columns, int depth,
                        void *out) {
    (void)f;
    transpose_columns(true, x, columns, depth, out);
}

static void widen(const struct qt_job *job) {
    WITH_FORMAT(job->format->id, widen_rows, job, ROWS);
}

static void transpose_pairs(const struct qt_job *job) {
    transpose_rows(QT_F32, job, bytes_of(QT_BF16, job->depth), ROWS);
}

static void dequantize_packed(const struct qt_job *job) {
    dequantize_tiles(QT_PACKED, job, ROWS);
}

static void dequantize_expanded(const struct qt_job *job) {
    dequantize_tiles(QT_EXPANDED, job, ROWS);
}

QT_INLINE struct qt_kernel tile_kernel(bool pairs, qt_job_fn *unpack, bool reads_rows) {
    const size_t line_bytes = superblock_words(pairs) * sizeof(float);
    return (struct qt_kernel){.rows = ROWS,
                              .columns = COLUMNS,
                              .quantize = pairs ? round_pairs : copy_floats,
                              .activation_bytes = COLUMNS * line_bytes,
                              .unpack = unpack,
                              .panel_bytes = ROWS * line_bytes,
                              .reads_rows = reads_rows,
                              .multiply = pairs ? multiply_pairs : multiply_floats};
}

bool qt_float_mma(const struct qt_format *f, struct qt_kernel *out) {
    *out = tile_kernel(false, widen, true);
    return f->is_float;
}

bool qt_bf16_mma(const struct qt_format *f, struct qt_kernel *out) {
    *out = tile_kernel(true, transpose_pairs, true);
    return f->id == QT_BF16;
}

bool qt_precise_mma(const struct qt_format *f, struct qt_kernel *out) {
    *out = tile_kernel(false, dequantize_packed, false);
    return !f->is_float;
}

bool qt_precise_mma_expanded(const struct qt_format *f, struct qt_kernel *out) {
    *out = tile_kernel(false, dequantize_expanded, false);
    return !f->is_float;
}

GEMV_LOOKUP(vsx_16x1, 16, 1)
GEMV_LOOKUP(vsx_32x1, 32, 1)
GEMV_LOOKUP(vsx_64x1, 64, 1)
GEMV_LOOKUP(vsx_few, FEW_ROWS, FEW)

// The operands and results are hidden from the compiler, which would otherwise merge the
// accumulators or drop them.
QT_INLINE int64_t peak(bool pairs, int rounds) {
    __vector_quad sums[ACCUMULATORS];
    vfloat operands[ACCUMULATORS];
    QT_UNROLL
    for (int i = 0; i < ACCUMULATORS; i++) {
        operands[i] = in_register(splat((float)i));
        __builtin_mma_xxsetaccz(&sums[i]);
    }
    for (int round = 0; round < rounds; round++) {
        QT_UNROLL
        for (int i = 0; i < ACCUMULATORS; i++)
            add_outer_product(pairs, &sums[i], operands[i], operands[i]);
    }
    QT_UNROLL
    for (int i = 0; i < ACCUMULATORS; i++) {
        vfloat columns[LANES];
        __builtin_mma_disassemble_acc(columns, &sums[i]);
        __asm__ volatile("" : : "wa"(columns[0]));
    }
    return (int64_t)rounds * ACCUMULATORS * LANES * LANES * per_word(pairs);
}

int64_t qt_fp32_peak_mma(int rounds) {
    return peak(false, rounds);
}

int64_t qt_bf16_peak_mma(int rounds) {
    return peak(true, rounds);
}
