#include "variants/random/random.h"

#include "kernels/block.h"

#include <math.h>
#include <string.h>

uint64_t qt_random(uint64_t *state) {
    // SplitMix64.
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

static bool is_plausible(float scale) {
    return fabsf(scale) >= 0x1p-14f && fabsf(scale) <= 0.25f;
}

static bool has_plausible_scales(const struct qt_format *f, const uint8_t *bytes) {
    if (f->is_float) {
        float weight;
        qt_dequantize(f->id, bytes, 1, &weight);
        return is_plausible(weight);
    }
    struct qt_block block;
    qt_decode(f->id, bytes, f->block, &block);
    return is_plausible(qt_scale_to_float(f, block.scale[0])) &&
           (!f->has_min || is_plausible(qt_half_to_float(block.min[0])));
}

// Draws bytes until they decode well, so it need not know where a format keeps its scales.
static void draw_block(const struct qt_format *f, uint64_t *state, uint8_t *bytes) {
    do {
        for (int i = 0; i < f->block_bytes; i += 8) {
            const uint64_t bits = qt_random(state);
            memcpy(bytes + i, &bits, QT_MIN(8, f->block_bytes - i));
        }
    } while (!has_plausible_scales(f, bytes));
}

void qt_random_weights(enum qt_format_id format, uint64_t *state, void *blocks, int64_t weights) {
    enum { DRAWN = 1024 }; // later blocks are copies of these
    const struct qt_format *f = &qt_formats[format];
    uint8_t *bytes = blocks;
    for (int64_t i = 0; i < weights / f->block; i++) {
        if (i < DRAWN)
            draw_block(f, state, bytes + i * f->block_bytes);
        else
            memcpy(bytes + i * f->block_bytes, bytes + qt_random(state) % DRAWN * f->block_bytes,
                   f->block_bytes);
    }
}

void qt_random_activations(uint64_t *state, float *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        // The sum of eight bytes is close to normal; this scales it to a deviation of about 1.
        uint64_t bits = qt_random(state);
        bits = (bits & 0x00ff00ff00ff00ffu) + (bits >> 8 & 0x00ff00ff00ff00ffu);
        x[i] = (float)((int)(bits * 0x0001000100010001u >> 48) - 1020) * (1 / 209.0f);
    }
}
