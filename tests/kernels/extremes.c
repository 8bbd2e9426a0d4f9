// Searches through the decoder, so that a new format needs nothing here.
#include "tests/kernels/extremes.h"

#include <stdlib.h>
#include <string.h>

#include "variants/matmul/reference.h"

enum { GRID_BYTES = 8 };

static struct qt_block decoded(const struct qt_format *f, const uint8_t *bytes) {
    struct qt_block block = {0};
    qt_decode(f->id, bytes, f->block, &block);
    return block;
}

// The bits of a byte that belong to a float scale or min.
static uint8_t scale_bits(const struct qt_format *f, uint8_t *bytes, int at) {
    const struct qt_block before = decoded(f, bytes);
    uint8_t bits = 0;
    for (int nibble = 0x0f; nibble <= 0xf0; nibble <<= 4) {
        bytes[at] ^= nibble;
        const struct qt_block after = decoded(f, bytes);
        bytes[at] ^= nibble;
        if (memcmp(before.scale, after.scale, sizeof after.scale) != 0 ||
            memcmp(before.min, after.min, sizeof after.min) != 0)
            bits |= nibble;
    }
    return bits;
}

static int reach(const struct qt_format *f, const uint8_t *bytes, enum extreme kind) {
    static const int factors[][4] = {[HIGHEST_VALUES] = {1, 1, 1, 1},
                                     [LOWEST_VALUES] = {-1, -1, -1, -1},
                                     [HIGHEST_FIRST_PAIRS] = {1, 1, 0, 0},
                                     [HIGHEST_SECOND_PAIRS] = {0, 0, 1, 1}};
    const struct qt_block block = decoded(f, bytes);
    int sum = 0;
    for (int i = 0; i < f->block; i++)
        sum += factors[kind][i % 4] * qt_value(f, block.codes[i]);
    for (int g = 0; g < 16; g++)
        sum += abs(block.sub[g]) + block.sub_min[g];
    return sum;
}

// Gives one byte the best of a few patterns; a block's first grid indices get the best of all.
static void improve(const struct qt_format *f, uint8_t *bytes, int at, uint8_t kept,
                    enum extreme kind) {
    static const uint8_t patterns[] = {0x00, 0xff, 0x77, 0x80, 0x7f};
    const bool every = f->grid && at < GRID_BYTES;
    uint8_t best = bytes[at];
    int best_reach = reach(f, bytes, kind);
    for (int i = 0; i < (every ? 256 : (int)sizeof patterns); i++) {
        bytes[at] = (best & kept) | ((every ? i : patterns[i]) & ~kept);
        const int tried = reach(f, bytes, kind);
        if (tried > best_reach) {
            best_reach = tried;
            best = bytes[at];
        }
    }
    bytes[at] = best;
}

void make_extreme(enum qt_format_id format, enum extreme kind, uint8_t *block) {
    const struct qt_format *f = &qt_formats[format];
    uint8_t kept[MAX_BLOCK_BYTES] = {0};
    for (int at = 0; at < f->block_bytes; at++) {
        kept[at] = scale_bits(f, block, at);
        block[at] = kind == NO_BITS_SET ? block[at] & kept[at] : block[at] | ~kept[at];
    }
    // Backwards: signs follow the indices that they belong to.
    if (kind < ALL_BITS_SET)
        for (int at = f->block_bytes - 1; at >= 0; at--)
            improve(f, block, at, kept[at], kind);
}

void draw_wild_scales(enum qt_format_id format, uint8_t *blocks) {
    const struct qt_format *f = &qt_formats[format];
    uint8_t bits[MAX_BLOCK_BYTES] = {0};
    int last = 0;
    for (int at = 0; at < f->block_bytes; at++) {
        bits[at] = scale_bits(f, blocks, at);
        last = bits[at] ? at : last;
    }
    uint64_t seed = format;
    for (int i = 0; i < WILD_BLOCKS; i++, blocks += f->block_bytes) {
        for (int at = 0; at <= last; at++) {
            const uint8_t byte = at == last ? (uint8_t)i : (uint8_t)qt_random(&seed);
            blocks[at] = (blocks[at] & ~bits[at]) | (byte & bits[at]);
        }
    }
}
