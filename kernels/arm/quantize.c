// Activations to int8, as kernels/activation.h defines it, and into the kernels' layouts.
#include <string.h>

#include "kernels/arm/records.h"

// One superblock of one column.
struct column {
    _Alignas(16) int8_t q[QT_WITH_DIGITS];
    float scales[QT_SUPERBLOCK / QT_UNIT];
    int32_t sums[16]; // per group
};

static float peak_of(const float *x, int count) {
    uint32x4_t peaks[2] = {vdupq_n_u32(0), vdupq_n_u32(0)};
    for (int unit = 0; unit < count; unit += QT_UNIT) {
        QT_UNROLL
        for (int i = 0; i < QT_UNIT / 4; i++) {
            const float32x4_t sizes = vabsq_f32(vld1q_f32(x + unit + 4 * i));
            peaks[i % 2] = vmaxq_u32(peaks[i % 2], vreinterpretq_u32_f32(sizes));
        }
    }
    const uint32_t bits = vmaxvq_u32(vmaxq_u32(peaks[0], peaks[1]));
    float peak;
    memcpy(&peak, &bits, sizeof peak);
    return peak;
}

QT_INLINE int8x16_t round_16(const float *x, float multiplier) {
    int16x8_t words[4];
    QT_UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = vreinterpretq_s16_s32(vcvtnq_s32_f32(vld1q_f32(x + 4 * i) * multiplier));
    return vuzp1q_s8(vreinterpretq_s8_s16(vuzp1q_s16(words[0], words[1])),
                     vreinterpretq_s8_s16(vuzp1q_s16(words[2], words[3])));
}

// Quantizes `count` activations, and fills the rest of the superblock with zeros.
static void quantize_superblock(const float *x, int count, int block, struct column *out) {
    if (count < QT_SUPERBLOCK)
        memset(out, 0, sizeof *out);
    for (int start = 0; start < count; start += block) {
        const float peak = peak_of(x + start, block);
        const float multiplier = qt_activation_multiplier(peak), scale = peak / 127;
        for (int i = start; i < start + block; i += QT_UNIT) {
            vst1q_s8(out->q + i, round_16(x + i, multiplier));
            vst1q_s8(out->q + i + 16, round_16(x + i + 16, multiplier));
            out->scales[i / QT_UNIT] = scale;
        }
    }
}

// Sums each `group` activations, and splits the sums into the digits of operands.h.
static void sum_groups(int group, struct column *column) {
    int16x8_t sums[16];
    QT_UNROLL
    for (int i = 0; i < 16; i++)
        sums[i] = vpaddlq_s8(vld1q_s8(column->q + 16 * i));
    QT_UNROLL
    for (int i = 0; i < 4; i++)
        sums[i] = vpaddq_s16(vpaddq_s16(sums[4 * i], sums[4 * i + 1]),
                             vpaddq_s16(sums[4 * i + 2], sums[4 * i + 3]));
    int16x8_t halves[2] = {vpaddq_s16(sums[0], sums[1]), vpaddq_s16(sums[2], sums[3])};
    for (int size = 16; size < group; size *= 2) { // 256 * 127 still fits
        halves[0] = vpaddq_s16(halves[0], halves[1]);
        halves[1] = vdupq_n_s16(0);
    }
    QT_UNROLL
    for (int i = 0; i < 2; i++) {
        const int16x8_t high = halves[i] >> QT_DIGIT_BITS;
        vst1_s8(column->q + QT_HIGH_DIGITS + 8 * i, vmovn_s16(high));
        vst1_s8(column->q + QT_LOW_DIGITS + 8 * i, vmovn_s16(halves[i] - (high << QT_DIGIT_BITS)));
        vst1q_s32(column->sums + 8 * i, vmovl_s16(vget_low_s16(halves[i])));
        vst1q_s32(column->sums + 8 * i + 4, vmovl_high_s16(halves[i]));
    }
}

// Quantizes one superblock of column `index`. A column past the last one becomes zeros.
static void quantize_column(const struct qt_format *f, const float *const *x, int columns,
                            int index, int start, int depth, struct column *out) {
    if (index < columns)
        quantize_superblock(x[index] + start, QT_MIN(depth - start, QT_SUPERBLOCK),
                            f->activation_block, out);
    else
        memset(out, 0, sizeof *out);
}

QT_INLINE uint32x4_t quads_at(const struct column *column, int i) {
    return vreinterpretq_u32_s8(vld1q_s8(column->q + i));
}

static void interleave(enum qt_order order, const struct column *c, int count, void *out) {
    const uint8x16_t first_pairs = {0, 1, 0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3, 2, 3};
    for (int i = 0; i < count; i += 16) {
        if (order == QT_QUADS) {
            const uint32x4x4_t quads = {
                {quads_at(c, i), quads_at(c + 1, i), quads_at(c + 2, i), quads_at(c + 3, i)}};
            vst4q_u32((uint32_t *)out + i, quads);
        } else if (order == QT_OCTETS) {
            const int8x16_t a = vld1q_s8(c[0].q + i), b = vld1q_s8(c[1].q + i);
            vst1q_s8((int8_t *)out + 2 * i, vcombine_s8(vget_low_s8(a), vget_low_s8(b)));
            vst1q_s8((int8_t *)out + 2 * i + 16, vcombine_s8(vget_high_s8(a), vget_high_s8(b)));
        } else {
            QT_UNROLL
            for (int q = 0; q < 4; q++)
                vst1q_s8((int8_t *)out + 4 * i + 16 * q,
                         vqtbl1q_s8(vld1q_s8(c->q + i), first_pairs + (uint8_t)(4 * q)));
        }
    }
}

void qt_quantize_bundles(enum qt_order order, bool deep, int width, const struct qt_format *f,
                         const float *const *x, int columns, int depth, void *out) {
    const struct qt_arm_scheme scheme = qt_schemes[qt_arm_scheme_of(f, deep)];
    const struct qt_bundle_layout layout = qt_bundle_layout_of(order, scheme);
    const int together = qt_bundle_columns(order);
    for (int start = 0; start < depth; start += QT_SUPERBLOCK) {
        char *bundle = (char *)out + start / QT_SUPERBLOCK * qt_bundles_bytes(order, scheme, width);
        for (int first = 0; first < width; first += together, bundle += layout.bytes) {
            struct column c[4];
            for (int i = 0; i < together; i++) {
                quantize_column(f, x, columns, first + i, start, depth, &c[i]);
                if (scheme.min_span)
                    sum_groups(scheme.min_span, &c[i]);
            }
            interleave(order, c, deep && scheme.min_span ? QT_WITH_DIGITS : QT_SUPERBLOCK, bundle);
            float *scales = (float *)(bundle + layout.scales);
            float *sums = (float *)(bundle + layout.sums);
            for (int lane = 0; lane < 4; lane++) {
                const struct column *column = &c[lane * together / 4];
                for (int i = 0; i < (layout.sums - layout.scales) / 16; i++)
                    scales[4 * i + lane] = column->scales[i];
                for (int i = 0; i < (layout.bytes - layout.sums) / 16; i++)
                    sums[4 * i + lane] = (float)column->sums[i];
            }
        }
    }
}

void qt_quantize_for_gemv(enum qt_order order, int width, const struct qt_format *f,
                          const float *const *x, int columns, int depth, void *out) {
    const int group = qt_gemv_group(f), shift = qt_shift(f), bias = f->group ? 0 : QT_BIAS_BITS;
    for (int start = 0; start < depth; start += QT_SUPERBLOCK) {
        for (int index = 0; index < width; index++) {
            struct qt_gemv_column *column = out;
            struct column c;
            quantize_column(f, x, columns, index, start, depth, &c);
            sum_groups(group, &c);
            for (int g = 0; g < QT_SUPERBLOCK / group; g++)
                vst1q_s32(column->starts[g], vdupq_n_s32(bias + shift * c.sums[g]));
            for (int i = 0; i < QT_SUPERBLOCK / QT_UNIT; i += 4) {
                vst1q_f32(column->scales + i, vld1q_f32(c.scales + i));
                vst1q_f32(column->sums + i, vcvtq_f32_s32(vld1q_s32(c.sums + i)));
            }
            if (order == QT_PAIRS)
                interleave(order, &c, QT_WITH_DIGITS, column->q);
            else
                memcpy(column->q, c.q, QT_WITH_DIGITS);
            out = (char *)out + qt_gemv_column_bytes(order);
        }
    }
}
