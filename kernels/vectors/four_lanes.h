// The part of the vector layer that plain C gives well on any CPU with 16-byte vectors.
#pragma once

#define LANES 4
#include "kernels/vectors/types.h"

QT_INLINE vfloat evens(vfloat a, vfloat b, int level) {
    (void)level;
    return QT_SHUFFLE(a, b, 0, 2, 4, 6);
}

QT_INLINE vfloat odds(vfloat a, vfloat b, int level) {
    (void)level;
    return QT_SHUFFLE(a, b, 1, 3, 5, 7);
}

QT_INLINE vfloat load_across(const uint8_t *const *rows, size_t offset) {
    return load(rows[0] + offset);
}

QT_INLINE void store_bytes(void *to, vint integers) {
    for (int i = 0; i < LANES; i++)
        ((int8_t *)to)[i] = (int8_t)integers[i];
}

// Each lane of `bits` gathers, from every vector, the bit of the half that it held there.
QT_INLINE uint64_t equal_halves(const uint8_t *from, uint16_t half) {
    typedef uint64_t vlong __attribute__((vector_size(16)));
    const vushort places = {1, 2, 4, 8, 16, 32, 64, 128};
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, from += 32) {
        const vlong bits = (vlong)(((vushort)((vushort)load(from) == half) & places) |
                                   ((vushort)((vushort)load(from + 16) == half) & places << 8));
        result |= (bits[0] | bits[1]) * 0x0001000100010001u >> 48 << 16 * i;
    }
    return result;
}
