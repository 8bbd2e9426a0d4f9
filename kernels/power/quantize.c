// Quantizes activations for the panel kernels (panel.h) and the GEMVs (gemv.h).
#include "kernels/power/gemv.h"

// A superblock of four columns, one per lane.
struct four_columns {
    i8x16 quads[QT_SUPERBLOCK / 4];
    i32x4 sums[QT_SUPERBLOCK / 16];   // of each 16 activations
    f32x4 scales[QT_SUPERBLOCK / 32]; // per activation block
};

// Returns the bits of the largest magnitude, in every lane.
QT_INLINE u32x4 peak_of(const float *x, int count) {
    u32x4 peak = {0};
    for (int i = 0; i < count; i += 16) {
        u32x4 v[4];
        QT_UNROLL
        for (int j = 0; j < 4; j++)
            v[j] = (u32x4)vec_abs(vec_xl(0, x + i + 4 * j));
        peak = vec_max(peak, vec_max(vec_max(v[0], v[1]), vec_max(v[2], v[3])));
    }
    peak = vec_max(peak, vec_sld(peak, peak, 8));
    return vec_max(peak, vec_sld(peak, peak, 4));
}

// Adding 1.5 * 2^23 rounds to an integer, ties to even, and leaves it in the low bits.
QT_INLINE u32x4 quantize16(const float *x, f32x4 multiplier) {
    u32x4 v[4];
    QT_UNROLL
    for (int j = 0; j < 4; j++)
        v[j] = (u32x4)(vec_xl(0, x + 4 * j) * multiplier + 0x1.8p23f);
    return (u32x4)vec_pack(vec_pack(v[0], v[1]), vec_pack(v[2], v[3]));
}

// Quantizes `depth` activations from `start` on. Lanes past the last column are zeros.
static void quantize_four(const float *const *x, int columns, int start, int depth, int block,
                          struct four_columns *out) {
    for (int first = 0; first < depth; first += block) {
        f32x4 multipliers[4] = {{0}}, peaks = {0};
        for (int c = 0; c < QT_MIN(columns, 4); c++) {
            peaks[c] = ((f32x4)peak_of(x[c] + start + first, block))[0];
            multipliers[c] = vec_splats(qt_activation_multiplier(peaks[c]));
        }
        out->scales[first / block] = peaks / 127.0f;

        for (int i = first; i < first + block; i += 16) {
            u32x4 v[4];
            QT_UNROLL
            for (int c = 0; c < 4; c++)
                v[c] = c < columns ? quantize16(x[c] + start + i, multipliers[c]) : (u32x4){0};
            qt_transpose(v);
            i32x4 sum = {0};
            QT_UNROLL
            for (int j = 0; j < 4; j++) {
                out->quads[i / 4 + j] = (i8x16)v[j];
                sum = vec_msum((i8x16)v[j], qt_bytes(1), sum);
            }
            out->sums[i / 16] = sum;
        }
    }
}

QT_INLINE i32x4 sum_of(const struct four_columns *four, int first, int count) {
    i32x4 sum = {0};
    for (int i = first / 16; i < (first + count) / 16; i++)
        sum += four->sums[i];
    return sum;
}

// Writes the chunk that starts at depth `first`. Four columns fill half of each of its lines.
QT_INLINE void write_chunk(const struct qt_power_scheme *s, const struct four_columns *four,
                           int first, f32x4 scale, u8x16 (*lines)[2], int half) {
    lines[0][half] = (u8x16)scale;
    if (qt_is_biased(s))
        lines[1][half] =
            (u8x16)((s->flipped ? vec_splats(-128) : sum_of(four, first, s->chunk)) & 0xffff);
    for (int term = 0; term < s->min_terms; term++) {
        const int group = s->chunk / s->min_terms;
        lines[1 + term][half] =
            (u8x16)(scale * qt_to_float(sum_of(four, first + term * group, group)));
    }

    lines += qt_header_lines(s);
    const i8x16 *quads = four->quads + first / 4;
    const u8x16 flip = qt_bytes(s->flipped ? 0x80 : 0);
    for (int i = 0; i < s->chunk / 4; i++) {
        if (s->wide) {
            lines[2 * i][half] = (u8x16)vec_mule(quads[i], (i8x16)qt_bytes(1));
            lines[2 * i + 1][half] = (u8x16)vec_mulo(quads[i], (i8x16)qt_bytes(1));
        } else {
            lines[i][half] = (u8x16)quads[i] ^ flip;
        }
    }
}

static void quantize_panel(struct qt_power_scheme s, int block, const float *const *x, int columns,
                           int depth, u8x16 (*lines)[2]) {
    for (int start = 0; start < depth; start += QT_SUPERBLOCK) {
        const int count = QT_MIN(depth - start, QT_SUPERBLOCK);
        for (int half = 0; half < 2; half++) {
            struct four_columns four;
            const int left = columns - 4 * half;
            quantize_four(left > 0 ? x + 4 * half : x, left, start, count, block, &four);
            for (int first = 0; first < count; first += s.chunk)
                write_chunk(&s, &four, first, four.scales[first / block],
                            lines + (start + first) / s.chunk * qt_chunk_lines(&s), half);
        }
    }
}

void qt_mma_quantize_standard(const struct qt_format *f, const float *const *x, int columns,
                              int depth, void *out) {
    quantize_panel(*qt_power_scheme_of(f, false), f->activation_block, x, columns, depth, out);
}

void qt_mma_quantize_deep(const struct qt_format *f, const float *const *x, int columns, int depth,
                          void *out) {
    quantize_panel(*qt_power_scheme_of(f, true), f->activation_block, x, columns, depth, out);
}

QT_INLINE void write_line(uint32_t *superblock, int width, int line, u32x4 lanes) {
    memcpy(superblock + line * width, &lanes, width * sizeof *superblock);
}

QT_INLINE void quantize_gemv(const struct qt_format *f, const float *const *x, int columns,
                             int depth, int width, uint32_t *superblock) {
    const int group = qt_group_of(f);
    for (int start = 0; start < depth;
         start += QT_SUPERBLOCK, superblock += QT_GEMV_LINES * width) {
        const int count = QT_MIN(depth - start, QT_SUPERBLOCK);
        struct four_columns four;
        quantize_four(x, columns, start, count, f->activation_block, &four);
        for (int i = 0; i < count / 4; i++)
            write_line(superblock, width, QT_GEMV_QUADS + i, (u32x4)four.quads[i]);

        for (int i = 0; i < count / group; i++) {
            const f32x4 scale = four.scales[i * group / f->activation_block];
            const i32x4 sum = sum_of(&four, i * group, group);
            const u32x4 low_sum = (u32x4)sum & 0xffff;
            write_line(superblock, width, QT_GEMV_SCALES + i, (u32x4)scale);
            write_line(superblock, width, QT_GEMV_SUMS + i, low_sum);
            if (!f->has_min)
                write_line(superblock, width, QT_GEMV_TERMS + i, (u32x4)(sum * -f->offset));
            else if (!f->group)
                write_line(superblock, width, QT_GEMV_TERMS + i, (u32x4)(scale * qt_to_float(sum)));
            else if (i % 4 < 2)
                write_line(superblock, width, QT_GEMV_TERMS + i / 4 * 2 + i % 4,
                           low_sum | (u32x4)sum_of(&four, (i + 2) * group, group) << 16);
        }
    }
}

void qt_gemv_quantize1(const struct qt_format *f, const float *const *x, int columns, int depth,
                       void *out) {
    quantize_gemv(f, x, columns, depth, 1, out);
}

void qt_gemv_quantize4(const struct qt_format *f, const float *const *x, int columns, int depth,
                       void *out) {
    quantize_gemv(f, x, columns, depth, 4, out);
}

void qt_gemv_quantize_spread(const struct qt_format *f, const float *const *x, int columns,
                             int depth, void *out) {
    qt_gemv_quantize4(f, x, columns, depth, out);
    uint32_t(*lines)[4] = out;
    for (int start = 0; start < depth; start += QT_SUPERBLOCK, lines += QT_GEMV_LINES) {
        for (int group = 0; group < QT_SUPERBLOCK / f->group; group++) {
            const int lane = group % 4, quads = f->group / 4;
            if (lane == 0)
                continue;
            lines[QT_GEMV_SUMS + group - lane][lane] = lines[QT_GEMV_SUMS + group][0];
            for (int i = group * quads; i < (group + 1) * quads; i++) {
                lines[QT_GEMV_QUADS + i][lane] = lines[QT_GEMV_QUADS + i][0];
                lines[QT_GEMV_QUADS + i][0] = 0;
            }
        }
    }
}
