// Activations as words. A word is a float or, with `pairs`, two neighbours along k as BF16.
//
// A tile of them is [superblock][column][word], so that a kernel finds its columns at constant
// distances from one pointer.
#pragma once

#include "kernels/floats/values.h"

QT_INLINE int per_word(bool pairs) {
    return pairs ? 2 : 1;
}

QT_INLINE int superblock_words(bool pairs) {
    return QT_SUPERBLOCK / per_word(pairs);
}

// A kernel has code for a third, two thirds and all of its `width` columns.
QT_INLINE int columns_computed(int wanted, int width) {
    return round_up(wanted, QT_DIV_UP(width, 3));
}

// Calls `function` with the number of columns to compute as a constant.
// clang-format off
#define WITH_COLUMNS(wanted, width, function, ...) \
    do { \
        if ((wanted) > (width) / 3 * 2) function((width), __VA_ARGS__); \
        else if ((wanted) > (width) / 3) function((width) / 3 * 2, __VA_ARGS__); \
        else function((width) / 3, __VA_ARGS__); \
    } while (0)
// clang-format on

// One run of words, from the `left` activations at x.
QT_INLINE void load_activations(bool pairs, const float *x, int left, float *words) {
    if (!pairs) {
        load_run(QT_F32, x, bytes_of(QT_F32, left), words);
        return;
    }
    uint16_t rounded[2 * RUN];
    round_run(x, left, rounded);
    if (left > RUN)
        round_run(x + RUN, left - RUN, rounded + RUN);
    else
        memset(rounded + RUN, 0, sizeof rounded / 2);
    memcpy(words, rounded, sizeof rounded);
}

QT_INLINE void copy_columns(bool pairs, int width, const float *const *x, int columns, int depth,
                            float *tile) {
    const int words = superblock_words(pairs);
    for (int c = 0; c < columns_computed(columns, width); c++) {
        for (int start = 0; start < depth; start += RUN * per_word(pairs)) {
            const int word = start / per_word(pairs);
            float *to = tile + (word / words * width + c) * words + word % words;
            if (c < columns)
                load_activations(pairs, x[c] + start, depth - start, to);
            else
                memset(to, 0, RUN * sizeof *to);
        }
    }
}
