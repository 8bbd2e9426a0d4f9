// From the packed layout back to the file's blocks, bit for bit. It is seldom needed, and so plain.
#pragma once

#include "kernels/layout.h"

// The formats of 4 bits and more, but for NVFP4, whose decoder drops a bit that has no meaning.
bool qt_can_unpack(enum qt_format_id format);

// `count` weights of one row, from the `first`. Both are whole blocks.
void qt_unpack_row(enum qt_format_id format, const void *pack, int64_t k, int64_t row,
                   int64_t first, int64_t count, void *blocks);

// The inverse of qt_pack for QT_PACKED and rows without gaps.
void qt_unpack(enum qt_format_id format, const void *pack, int64_t m, int64_t k, void *blocks);
