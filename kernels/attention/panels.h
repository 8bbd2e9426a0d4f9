// What attention's kernels share beside the vector layer, whose header comes first.
#pragma once

#include "kernels/attention/kernel.h"
#include "kernels/vectors/vectors.h"

#ifndef STREAM_HEIGHT
#define STREAM_HEIGHT 6 // the most rows in a panel of `stream`
#endif

// Whether the vector at value `index` of a head is only half there.
QT_INLINE bool is_short(int index, int size) {
    return LANES > QT_HEAD_SIZE_STEP && index + LANES > size;
}

// Calls `function` with a panel's height as a constant, from 1 to `most`, which is at most 6.
// clang-format off
#define WITH_HEIGHT(height, most, function, ...) \
    do { \
        if ((height) == 1) function(1, __VA_ARGS__); \
        else if ((height) == 2 || (most) == 2) function(2, __VA_ARGS__); \
        else if ((height) == 3 || (most) == 3) function(3, __VA_ARGS__); \
        else if ((height) == 4 || (most) == 4) function(4, __VA_ARGS__); \
        else if ((height) == 5 || (most) == 5) function(5, __VA_ARGS__); \
        else function(6, __VA_ARGS__); \
    } while (0)
// clang-format on
