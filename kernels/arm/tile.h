// The `standard` and `deep` products, for every Arm instruction set. The file that includes this
// one has defined the vectors, their ORDER, and dot(sum, rows, columns, lane). The operands'
// layouts and the accumulators' bias are described in operands.h.
//
// Nothing overflows: a biased accumulator takes at most 256 products of 128 and 127, less than
// 2^22, and a superblock's weighted total is less than 2^28.
#pragma once

#include "kernels/arm/operands.h"

// A vector of rows and a bundle of columns feed this many accumulators, one per lane of the bundle.
QT_INLINE int lanes(void) {
    return ORDER == QT_QUADS ? 4 : 1;
}

enum { MAX_REGISTERS = 16 };

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and names
// SVE has no arrays of vectors, so these are arrays of pointers to single ones. The pointers
// disappear when the loops are unrolled.
#define FOUR(prefix) prefix##0, prefix##1, prefix##2, prefix##3
#define REGISTERS(type, name)                                                                      \
    type FOUR(name##_a), FOUR(name##_b), FOUR(name##_c), FOUR(name##_d);                           \
    type *const name[] = {FOUR(&name##_a), FOUR(&name##_b), FOUR(&name##_c), FOUR(&name##_d)}

// Clang gives up on unrolling some loops whose count it learns only after inlining.
#if defined(__clang__)
#define EACH_REGISTER(t, i)                                                                        \
    QT_UNROLL                                                                                      \
    for (int i = 0; i < MAX_REGISTERS; i++)                                                        \
        if (i < (t).registers)
#else
#define EACH_REGISTER(t, i)                                                                        \
    QT_UNROLL                                                                                      \
    for (int i = 0; i < (t).registers; i++)
#endif
// NOLINTEND(bugprone-macro-parentheses)

// A register tile and the layout of its operands. Accumulators go down its rows first.
struct tile {
    struct qt_arm_scheme scheme;
    int vectors, bundles, registers;
    struct qt_panel_layout panel_layout;
    struct qt_bundle_layout bundle_layout;
};

QT_INLINE int vector_of(struct tile t, int i) {
    return i % t.vectors;
}

QT_INLINE int bundle_of(struct tile t, int i) {
    return i / t.vectors / lanes();
}

QT_INLINE int lane_of(struct tile t, int i) {
    return i / t.vectors % lanes();
}

// Returns the address but hides its value, so that the compiler loads from it again at each use. It
// would otherwise copy a register, which takes an issue slot from the products; a load does not.
QT_INLINE const char *afresh(const char **at) {
    __asm__ volatile("" : "+r"(*at));
    return *at;
}

// Keeps accumulator i in a register of its own. Left alone, GCC moves them about between products.
QT_INLINE vints pinned(vints acc, int i) {
#if !defined(__clang__) && !defined(QT_SANITIZED)
#define PIN(number)                                                                                \
    if (i == 31 - (number)) {                                                                      \
        register vints fixed __asm__("v" #number) = acc;                                           \
        __asm__("" : "+w"(fixed));                                                                 \
        return fixed;                                                                              \
    }
    // clang-format off
    PIN(31) PIN(30) PIN(29) PIN(28) PIN(27) PIN(26) PIN(25) PIN(24)
    PIN(23) PIN(22) PIN(21) PIN(20) PIN(19) PIN(18) PIN(17) PIN(16)
    // clang-format on
#endif
            (void) i;
    return acc;
}

// Sets every accumulator to the 32-bit word that fills `line`.
QT_INLINE void start(struct tile t, vints *const *acc, const int32_t *line) {
    const char *at = (const char *)line;
    EACH_REGISTER (t, i)
        *acc[i] = load_ints(afresh(&at));
}

#define LINE_OF(x)                                                                                 \
    { x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x }
static const _Alignas(QT_LINE) int32_t zeros[] = LINE_OF(0), biases[] = LINE_OF(QT_BIAS_BITS),
                                       digit_biases[] = LINE_OF(QT_BIAS_BITS >> QT_DIGIT_BITS);

QT_INLINE void add_products(struct tile t, vints *const *acc, const char *weights,
                            const char *activations, int depth) {
    const char *bundles[MAX_REGISTERS];
    QT_UNROLL
    for (int b = 0; b < t.bundles; b++) { // SVE's loads reach only 128 bytes from a register
        bundles[b] = activations + b * t.bundle_layout.bytes;
        afresh(&bundles[b]);
    }
    QT_UNROLL
    for (int step = 0; step < depth / qt_step(ORDER); step++) {
        const char *line = weights + step * t.panel_layout.line;
        EACH_REGISTER (t, i)
            *acc[i] = pinned(dot(*acc[i], load_rows(line + vector_of(t, i) * vector_bytes()),
                                 load_columns(bundles[bundle_of(t, i)] + step * 16), lane_of(t, i)),
                             i);
    }
}

// The byte offset of depth k in one superblock of a bundle of columns.
QT_INLINE size_t activation_offset(size_t k) {
    return k / qt_step(ORDER) * 16;
}

// Returns sum + x * f, where f is the entry of `floats` for accumulator i's column.
QT_INLINE vfloats add_by_column(struct tile t, int i, vfloats sum, vfloats x, const char *floats) {
    const vfloats columns = load_column_floats(floats + bundle_of(t, i) * t.bundle_layout.bytes);
    return lanes() > 1 ? add_lane_product(sum, x, columns, lane_of(t, i))
                       : add_product(sum, x, columns);
}

QT_INLINE vfloats row_floats(struct tile t, int i, const char *line) {
    return load_floats(line + vector_of(t, i) * vector_bytes());
}

// Whether the bias of accumulator i is removed by a subtraction, which costs one more operation but
// one load less. With SMMLA and a scale per 16 weights, doing so for five accumulators in twelve
// balances the vector pipes and the load pipes.
QT_INLINE bool subtracts(struct tile t, int i) {
    return t.scheme.wide ||
           (SHORT_OF_LOADS && ORDER == QT_OCTETS && t.scheme.group == 16 && i * 5 % 12 < 5);
}

// Adds biased accumulators to the float sums, in two multiply-adds. The first, (QT_BIAS + acc) *
// factor - QT_BIAS * factor, removes the bias, converts and scales with a single rounding.
QT_INLINE void drain(struct tile t, vfloats *const *sum, vints *const *acc, const char *factors,
                     const char *scales, const char *column_sums) {
    const char *unbias = factors + t.panel_layout.line;
    REGISTERS(vfloats, scaled);
    EACH_REGISTER (t, i) {
        const vfloats biased = as_floats(*acc[i]), factor = row_floats(t, i, factors);
        *scaled[i] = subtracts(t, i)
                         ? times(add(biased, floats_of(-QT_BIAS)), factor)
                         : add_product(row_floats(t, i, afresh(&unbias)), biased, factor);
    }
    if (!t.scheme.deep && t.scheme.min_span) {
        EACH_REGISTER (t, i)
            *scaled[i] = add_by_column(
                t, i, *scaled[i], row_floats(t, i, factors + 2 * t.panel_layout.line), column_sums);
    }
    EACH_REGISTER (t, i)
        *sum[i] = add_by_column(t, i, *sum[i], *scaled[i], scales);
}

QT_INLINE void add_standard_superblock(struct tile t, vfloats *const *sum, const char *panel,
                                       const char *bundles, int depth) {
    const char *factors = panel + t.panel_layout.factors,
               *scales = bundles + t.bundle_layout.scales;
    const char *column_sums = bundles + t.bundle_layout.sums;
    REGISTERS(vints, acc);
    for (size_t k = 0; k < (size_t)depth; k += t.scheme.group) {
        start(t, acc, biases);
        add_products(t, acc, panel, bundles, t.scheme.group);
        drain(t, sum, acc, factors, scales + k / QT_UNIT * 16, column_sums);
        panel += t.scheme.group * QT_TILE_ROWS;
        bundles += activation_offset(t.scheme.group);
        factors += t.panel_layout.group_bytes;
        column_sums += 16;
    }
}

QT_INLINE void add_folded_superblock(struct tile t, vfloats *const *sum, const char *panel,
                                     const char *bundles) {
    REGISTERS(vints, acc);
    start(t, acc, biases);
    for (size_t k = 0; k < QT_SUPERBLOCK; k += QT_UNIT)
        add_products(t, acc, panel + k * QT_TILE_ROWS, bundles + activation_offset(k), QT_UNIT);
    drain(t, sum, acc, panel + t.panel_layout.factors, bundles + t.bundle_layout.scales, NULL);
}

// Summation by parts. With running[g] the products up to the end of group g,
//
//     sum of sub[g] * (running[g] - running[g - 1]) = sum of (sub[g] - sub[g + 1]) * running[g]
//
// so a group costs one integer multiply-add, and the accumulators never start again.
QT_INLINE void add_superblock_by_parts(struct tile t, vfloats *const *sum, const char *panel,
                                       const char *bundles) {
    const char *differences = panel + t.panel_layout.differences;
    REGISTERS(vints, running);
    REGISTERS(vints, total);
    start(t, running, zeros);
    start(t, total, zeros);
    for (size_t k = 0; k < QT_SUPERBLOCK; k += t.scheme.group, differences += t.panel_layout.line) {
        add_products(t, running, panel + k * QT_TILE_ROWS, bundles + activation_offset(k),
                     t.scheme.group);
        EACH_REGISTER (t, i)
            *total[i] = add_int_product(*total[i], *running[i],
                                        load_ints(differences + vector_of(t, i) * vector_bytes()));
    }
    EACH_REGISTER (t, i) {
        const vfloats scaled =
            times(to_floats(*total[i]), row_floats(t, i, panel + t.panel_layout.factors));
        *sum[i] = add_by_column(t, i, *sum[i], scaled, bundles + t.bundle_layout.scales);
    }
}

// Subtracts a superblock's mins, as a small product of the sub-mins by the groups' activation sums.
QT_INLINE void add_mins(struct tile t, vfloats *const *sum, const char *panel,
                        const char *bundles) {
    const char *sub_mins = panel + t.panel_layout.sub_mins,
               *scales = bundles + t.bundle_layout.scales;
    const int groups = QT_SUPERBLOCK / t.scheme.min_span;
    REGISTERS(vints, acc);
    start(t, acc, digit_biases);
    add_products(t, acc, sub_mins, bundles + activation_offset(QT_HIGH_DIGITS), groups);
    EACH_REGISTER (t, i)
        *acc[i] = pinned(shift_digit(*acc[i]), i);
    add_products(t, acc, afresh(&sub_mins), bundles + activation_offset(QT_LOW_DIGITS), groups);
    drain(t, sum, acc, panel + t.panel_layout.factors + 2 * t.panel_layout.line, afresh(&scales),
          NULL);
}

QT_INLINE void write_sums(struct tile t, vfloats *const *sum, char *out, bool first) {
    EACH_REGISTER (t, i) {
        int column = i / t.vectors, vector = vector_of(t, i);
        const vfloats x =
            ORDER == QT_OCTETS ? column_of(*sum[i & ~1], *sum[i | 1], i % 2) : *sum[i];
        if (ORDER == QT_OCTETS) {
            column = 2 * column + i % 2;
            vector /= 2;
        }
        char *at = out + column * QT_LINE + vector * vector_bytes();
        store_floats(at, first ? x : add(x, load_floats(at)));
    }
}

// Multiplies the whole panel, in register tiles of `rows` by `columns`. With vectors longer than
// 128 bits, a tile has more rows.
QT_INLINE void multiply(const struct qt_job *job, struct qt_arm_scheme scheme, int rows,
                        int columns) {
    const bool by_parts = scheme.deep && scheme.group < QT_SUPERBLOCK;
    const struct tile t = {.scheme = scheme,
                           .vectors = rows * qt_step(ORDER) / 16,
                           .bundles = columns / qt_bundle_columns(ORDER),
                           .registers = rows * columns / 4,
                           .panel_layout = qt_panel_layout_of(ORDER, scheme),
                           .bundle_layout = qt_bundle_layout_of(ORDER, scheme)};
    for (int row = 0; row < QT_TILE_ROWS; row += rows * vector_bytes() / 16) {
        const char *panel = (const char *)job->panel + row * qt_step(ORDER);
        const char *bundles = job->activations;
        REGISTERS(vfloats, sum);
        EACH_REGISTER (t, i)
            *sum[i] = floats_of(0);
        for (int left = job->depth; left > 0; left -= QT_SUPERBLOCK) {
            if (!scheme.deep)
                add_standard_superblock(t, sum, panel, bundles, QT_MIN(left, QT_SUPERBLOCK));
            else if (by_parts)
                add_superblock_by_parts(t, sum, panel, bundles);
            else
                add_folded_superblock(t, sum, panel, bundles);
            if (scheme.deep && scheme.min_span)
                add_mins(t, sum, panel, bundles);
            panel += t.panel_layout.bytes;
            bundles += qt_bundles_bytes(ORDER, scheme, columns);
        }
        if (job->first)
            write_sums(t, sum, (char *)(job->sums + row), true);
        else
            write_sums(t, sum, (char *)(job->sums + row), false);
    }
}

static void unpack_standard(const struct qt_job *job) {
    qt_unpack_panel(ORDER, false, job);
}

static void unpack_deep(const struct qt_job *job) {
    qt_unpack_panel(ORDER, true, job);
}

// `multiplies` is indexed by scheme. It is NULL for those that the kernel lacks, and at
// QT_NO_SCHEME.
static bool describe(const struct qt_format *f, bool deep, int columns, qt_quantize_fn *quantize,
                     qt_job_fn *const *multiplies, struct qt_kernel *out) {
    const enum qt_scheme_id id = qt_arm_scheme_of(f, deep);
    if (!multiplies[id])
        return false;
    const struct qt_arm_scheme scheme = qt_schemes[id];
    const int together = qt_bundle_columns(ORDER);
    *out = (struct qt_kernel){
        .rows = QT_TILE_ROWS,
        .columns = columns,
        .quantize = quantize,
        .activation_bytes = qt_bundles_bytes(ORDER, scheme, columns),
        .activation_key = f->activation_block << 8 | scheme.min_span,
        .bundles = {together, 16 / together, qt_bundle_layout_of(ORDER, scheme).bytes},
        .unpack = deep ? unpack_deep : unpack_standard,
        .panel_bytes = qt_panel_layout_of(ORDER, scheme).bytes,
        .multiply = multiplies[id]};
    return true;
}

// Runs product instructions back to back, to measure the peak.
QT_INLINE int64_t peak(int rounds) {
    const struct tile t = {.vectors = 1, .registers = MAX_REGISTERS};
    const char *operands = (const char *)biases;
    float sink[QT_LINE / sizeof(float)];
    REGISTERS(vints, acc);
    start(t, acc, zeros);
    for (int round = 0; round < rounds; round++) {
        const vbytes columns = load_columns(afresh(&operands));
        EACH_REGISTER (t, i) // or the compiler would merge equal products
            *acc[i] = dot(*acc[i], ORDER == QT_PAIRS ? load_rows(afresh(&operands)) : columns,
                          columns, 0);
    }
    EACH_REGISTER (t, i) {
        store_floats(sink, as_floats(*acc[i]));
        __asm__ volatile("" : : "r"(sink) : "memory");
    }
    return (int64_t)rounds * t.registers * vector_bytes() * qt_step(ORDER) / 4;
}

// Defines one of the lookups that arm.h declares, with a multiply for each of the given schemes.
#define TILE_INSTANCE(scheme, fields, name, rows, columns)                                         \
    static void name##_##scheme(const struct qt_job *job) {                                        \
        multiply(job, qt_schemes[QT_##scheme], rows, columns);                                     \
    }
#define TILE_ENTRY(scheme, fields, name) [QT_##scheme] = name##_##scheme,
#define TILE_KERNELS(name, deep, SCHEMES, rows, columns)                                           \
    SCHEMES(TILE_INSTANCE, name, rows, columns)                                                    \
    static void name##_quantize(const struct qt_format *f, const float *const *x, int count,       \
                                int depth, void *out) {                                            \
        qt_quantize_bundles(ORDER, deep, columns, f, x, count, depth, out);                        \
    }                                                                                              \
    bool qt_##name(const struct qt_format *f, struct qt_kernel *out) {                             \
        static qt_job_fn *const multiplies[QT_NO_SCHEME + 1] = {SCHEMES(TILE_ENTRY, name)};        \
        return describe(f, deep, columns, name##_quantize, multiplies, out);                       \
    }
