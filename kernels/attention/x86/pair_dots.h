// Integer dot products without VNNI. They multiply 16-bit numbers, as vpmaddubsw could saturate.
#pragma once

enum { DOT_PARTS = 2, KEY_BIAS = 0 };

QT_INLINE vint add_dots(vint sums, vint keys, vint queries) {
    return add_short_products(sums, keys, queries);
}
