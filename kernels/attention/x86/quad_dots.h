// Integer dot products with VNNI, which multiplies unsigned bytes by signed ones.
#pragma once

enum { DOT_PARTS = 1, KEY_BIAS = 128 };

QT_INLINE vint add_dots(vint sums, vint keys, vint queries) {
    return add_byte_products(sums, keys, queries);
}
