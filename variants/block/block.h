// Fused blocks: several products that run as one piece of work. Each keeps its own variant, and its
// sums have the bits that it would give alone.
#pragma once

#include "kernels/glu/kernel.h"
#include "variants/matmul/variant.h"
#include "variants/units/registry.h"

extern const struct qt_operation qt_block_operation;

// The sizes of a shape. A feed-forward block has gate and up, of m rows by k each, and down. With
// QT_BLOCK_IS_QKV, Q has m rows and K and V have QT_BLOCK_OTHER_M. Experts count as in a product.
enum { QT_BLOCK_M, QT_BLOCK_K, QT_BLOCK_OTHER_M, QT_BLOCK_IS_QKV, QT_BLOCK_EXPERTS };

static inline struct qt_shape qt_gated_shape(int format, int64_t m, int64_t k, int64_t experts) {
    return (struct qt_shape){&qt_block_operation, format, {m, k, m, false, experts}};
}

static inline struct qt_shape qt_qkv_shape(int format, int64_t m, int64_t other_m, int64_t k) {
    return (struct qt_shape){&qt_block_operation, format, {m, k, other_m, true, 0}};
}

// The settings of the families.
enum qt_fusion {
    QT_SEPARATE,
    QT_FUSED,
    QT_FUSED_WITH_DOWN, // a feed-forward block also quantizes down's activations
};

static inline enum qt_fusion qt_fusion_of(const struct qt_candidate *variant) {
    return qt_unit_variant_of(variant)->family->setting;
}

struct qt_block_part {
    const struct qt_matmul_variant *variant;
    struct qt_matmul_problem problem;
};

enum { QT_MAX_SIDE_BY_SIDE = 3 };

// Whether two variants can multiply the same quantized columns in one run.
bool qt_can_run_side_by_side(const struct qt_matmul_variant *a, enum qt_format_id a_format,
                             const struct qt_matmul_variant *b, enum qt_format_id b_format);

// Each part has one product, of the same columns. The workspace is reserved for each of them.
void qt_run_side_by_side(const struct qt_block_part *parts, int count,
                         struct qt_workspace *workspace, int ith, int nth);

struct qt_gated_block {
    // The gate's products, but with the GLU's outputs. Those may be NULL if `down` is not.
    struct qt_block_part gate;
    const void *gate_weights, *up_weights; // each product's two matrices are as far apart as these
    struct qt_glu glu;
    int unit;
    // If not NULL, the outputs are left quantized for the next run, which is this variant's.
    const struct qt_matmul_variant *down;
    enum qt_format_id down_format;
    // The input is one run of so many floats that the outputs overlap; else 0.
    int64_t endangered_floats;
};

// These two need neither products nor addresses. The first says whether n columns of a dense block
// can be left quantized for `down`.
bool qt_can_quantize_for(const struct qt_gated_block *block, int64_t n);
struct qt_scratch_size {
    size_t own, shared;
} qt_gated_scratch(const struct qt_gated_block *block);

// It may point the products at a copy of their input, so each thread passes its own list.
void qt_run_gated(const struct qt_gated_block *block, struct qt_product *products,
                  struct qt_workspace *workspace, int ith, int nth);

void qt_apply_glu(int unit, const struct qt_glu *glu, const float *gate, const float *up,
                  float *out, int count);
struct qt_expected qt_glu_expected(const struct qt_glu *glu, struct qt_expected gate,
                                   struct qt_expected up);
