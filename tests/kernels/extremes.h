// Blocks whose codes, sub-scales or scales are as far out as their format allows.
#pragma once

#include "kernels/format.h"

enum { MAX_BLOCK_BYTES = 256, WILD_BLOCKS = 256 };

enum extreme {
    HIGHEST_VALUES,
    LOWEST_VALUES,
    // A 16-bit accumulator sums the first two or the last two of every four weights. In a grid,
    // the entry that is worst for it need not be the highest one.
    HIGHEST_FIRST_PAIRS,
    HIGHEST_SECOND_PAIRS,
    ALL_BITS_SET,
    NO_BITS_SET,
    EXTREME_COUNT
};

// Changes a block in place, keeping its float scales.
void make_extreme(enum qt_format_id format, enum extreme kind, uint8_t *block);

// Gives WILD_BLOCKS blocks scales and mins of random bits. Their last byte takes every value.
void draw_wild_scales(enum qt_format_id format, uint8_t *blocks);
