// Quantizes activations with AVX2, a superblock of a column at a time, for every x86 kernel.
#include <immintrin.h>
#include <string.h>

#include "kernels/x86/scheme.h"

enum { UNITS = QT_SUPERBLOCK / QT_UNIT };

// The even and the odd lanes of a and b, each 128-bit half on its own.
QT_INLINE __m256i evens(__m256i a, __m256i b) {
    return (__m256i)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
}

QT_INLINE __m256i odds(__m256i a, __m256i b) {
    return (__m256i)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xdd);
}

QT_INLINE __m256i in_order(__m256i lanes) {
    return _mm256_permute4x64_epi64(lanes, 0xd8);
}

QT_INLINE __m256i larger_neighbours(__m256i a, __m256i b) {
    return _mm256_max_epi32(evens(a, b), odds(a, b));
}

// Lane u is the peak of unit u, or in every lane the peak of all units.
QT_INLINE __m256 find_peaks(const float *x, bool whole) {
    __m256i peaks[UNITS];
    QT_UNROLL
    for (int u = 0; u < UNITS; u++) {
        peaks[u] = _mm256_setzero_si256();
        QT_UNROLL
        for (int i = 0; i < QT_UNIT; i += 8) {
            const __m256i bits = (__m256i)_mm256_loadu_ps(x + u * QT_UNIT + i);
            peaks[u] = _mm256_max_epi32(peaks[u], bits & _mm256_set1_epi32(INT32_MAX));
        }
    }
    const __m256i low = larger_neighbours(larger_neighbours(peaks[0], peaks[1]),
                                          larger_neighbours(peaks[2], peaks[3]));
    const __m256i high = larger_neighbours(larger_neighbours(peaks[4], peaks[5]),
                                           larger_neighbours(peaks[6], peaks[7]));
    __m256i all = _mm256_max_epi32(_mm256_permute2x128_si256(low, high, 0x20),
                                   _mm256_permute2x128_si256(low, high, 0x31));
    if (whole) {
        all = _mm256_max_epi32(all, _mm256_permute2x128_si256(all, all, 1));
        all = _mm256_max_epi32(all, _mm256_shuffle_epi32(all, 0x4e));
        all = _mm256_max_epi32(all, _mm256_shuffle_epi32(all, 0xb1));
    }
    return (__m256)all;
}

QT_INLINE __m256i round_unit(const float *x, __m256 multiplier) {
    __m256i q[4];
    QT_UNROLL
    for (int i = 0; i < 4; i++)
        q[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(x + 8 * i) * multiplier);
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(q[0], q[1]), _mm256_packs_epi32(q[2], q[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

// Sums over runs of 8, 16 and 32 activations: a lane per run, in two halves as vpmaddubsw adds.
struct run_sums {
    __m256i of8[4], of16[2], of32[1];
};

QT_INLINE void add_neighbours(const __m256i *in, int count, __m256i *out) {
    QT_UNROLL
    for (int i = 0; i < count; i += 2)
        out[i / 2] = in_order(_mm256_add_epi16(evens(in[i], in[i + 1]), odds(in[i], in[i + 1])));
}

QT_INLINE __m256i join_halves(__m256i halves, int factor) {
    return _mm256_madd_epi16(halves, _mm256_set1_epi16((short)factor));
}

QT_INLINE void store_starts(const __m256i *sums, int count, bool halves, int bias, int32_t *out) {
    QT_UNROLL
    for (int i = 0; i < count; i++)
        _mm256_store_si256((__m256i *)out + i,
                           halves ? _mm256_mullo_epi16(sums[i], _mm256_set1_epi16((short)-bias))
                                  : join_halves(sums[i], -bias));
}

QT_INLINE __m256i sum_of_superblock(__m256i of32) {
    __m256i sum = _mm256_add_epi16(of32, _mm256_permute2x128_si256(of32, of32, 1));
    sum = _mm256_add_epi16(sum, _mm256_shuffle_epi32(sum, 0x4e));
    return _mm256_add_epi16(sum, _mm256_shuffle_epi32(sum, 0xb1));
}

QT_INLINE void store_sub_min_sums(__m256i first, __m256i second, struct qt_column *out) {
    const __m256i sums =
        in_order(_mm256_packs_epi32(join_halves(first, 1), join_halves(second, 1)));
    _mm256_store_si256((__m256i *)out->sums,
                       _mm256_shufflehi_epi16(_mm256_shufflelo_epi16(sums, 0xd8), 0xd8));
}

QT_INLINE void quantize_superblock(const float *x, struct qt_x86_scheme s, int bias,
                                   struct qt_column *out) {
    const __m256 peaks = find_peaks(x, s.span == QT_SUPERBLOCK), scales = peaks / 127.0f;
    const __m256 usable = _mm256_cmp_ps(peaks, _mm256_set1_ps(QT_SMALLEST_PEAK), _CMP_GE_OQ);
    const __m256 multipliers = _mm256_and_ps(127.0f / peaks, usable);
    _mm256_store_ps(out->scales, scales);

    __m256i of4[UNITS];
    QT_UNROLL
    for (int u = 0; u < UNITS; u++) {
        const __m256i codes = round_unit(
            x + u * QT_UNIT, _mm256_permutevar8x32_ps(multipliers, _mm256_set1_epi32(u)));
        _mm256_store_si256((__m256i *)out->codes + u, codes);
        of4[u] = _mm256_maddubs_epi16(_mm256_set1_epi8(1), codes);
    }
    struct run_sums sums;
    add_neighbours(of4, 8, sums.of8);
    add_neighbours(sums.of8, 4, sums.of16);
    add_neighbours(sums.of16, 2, sums.of32);

    if (s.biased && s.run == 8) {
        store_starts(sums.of8, 4, s.halves, bias, out->starts);
    } else if (s.biased && s.run == 16) {
        store_starts(sums.of16, 2, s.halves, bias, out->starts);
    } else if (s.biased) {
        const __m256i runs =
            s.run == QT_SUPERBLOCK ? sum_of_superblock(sums.of32[0]) : sums.of32[0];
        store_starts(&runs, 1, s.halves, bias, out->starts);
    }
    if (s.min_group == 16)
        store_sub_min_sums(sums.of16[0], sums.of16[1], out);
    else if (s.min_group && s.span == QT_SUPERBLOCK)
        store_sub_min_sums(sums.of32[0], sums.of32[0], out);
    else if (s.min_group)
        _mm256_store_ps(out->scaled_sums,
                        _mm256_cvtepi32_ps(join_halves(sums.of32[0], 1)) * scales);
}

void qt_quantize_x86(const struct qt_format *f, enum qt_engine engine, int width,
                     const float *const *x, int columns, int depth, void *out) {
    const struct qt_x86_scheme s = qt_x86_scheme_of(f, engine);
    const size_t bytes = qt_column_bytes(s);
    for (int c = 0; c < width; c++) {
        uint8_t *superblock = (uint8_t *)out + c * bytes;
        for (int start = 0; start < depth; start += QT_SUPERBLOCK, superblock += width * bytes) {
            if (c >= columns) {
                memset(superblock, 0, bytes);
                continue;
            }
            const float *floats = x[c] + start;
            // A call reads too little of each column for the hardware's prefetcher to start.
            if (c + 1 < columns)
                for (int i = 0; i < QT_SUPERBLOCK; i += QT_LINE / sizeof(float))
                    __builtin_prefetch(x[c + 1] + start + i);
            float padded[QT_SUPERBLOCK];
            if (depth - start < QT_SUPERBLOCK) {
                memset(padded, 0, sizeof padded);
                floats = memcpy(padded, floats, (depth - start) * sizeof(float));
            }
            quantize_superblock(floats, s, qt_bias(f, engine), (struct qt_column *)superblock);
        }
    }
}
