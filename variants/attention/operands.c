#include "variants/attention/operands.h"

#include <math.h>
#include <string.h>

#include "kernels/bytes.h"
#include "variants/random/random.h"

enum { ALIGNMENT = 64, HALF_ONE = 0x3c00 };

static struct qt_attention_cache cache_layout(enum qt_cache_type type, int64_t size,
                                              int64_t heads) {
    const size_t bytes = qt_cache_bytes(type, size);
    return (struct qt_attention_cache){.type = type,
                                       .size = (int)size,
                                       .heads = (int)heads,
                                       .streams = 1,
                                       .cell_stride = heads * bytes,
                                       .head_stride = bytes};
}

struct qt_attention_problem qt_attention_layout(const struct qt_shape *shape, int64_t n) {
    const int64_t *sizes = shape->sizes, depth = sizes[QT_CACHE_DEPTH];
    struct qt_attention_problem p = {
        .n = n,
        .heads = (int)sizes[QT_HEADS],
        .streams = 1,
        .q_head_stride = sizes[QT_K_SIZE] * sizeof(float),
        .k = cache_layout(qt_attention_k_type(shape->format), sizes[QT_K_SIZE], sizes[QT_KV_HEADS]),
        .v = cache_layout(qt_attention_v_type(shape->format), sizes[QT_V_SIZE], sizes[QT_KV_HEADS]),
        .cells = depth,
        .columns = depth,
        .mask = {.heads = 1, .streams = 1, .token_stride = depth * sizeof(uint16_t)},
        .scale = 1 / sqrtf((float)sizes[QT_K_SIZE]),
    };
    p.q_token_stride = p.heads * p.q_head_stride;
    p.q_stream_stride = n * p.q_token_stride;
    p.k.stream_stride = depth * p.k.cell_stride;
    p.v.stream_stride = depth * p.v.cell_stride;
    p.mask.head_stride = p.mask.stream_stride = n * p.mask.token_stride;
    return p;
}

static size_t v_offset(const struct qt_attention_problem *p) {
    return QT_DIV_UP(p->k.stream_stride, ALIGNMENT) * ALIGNMENT;
}

struct qt_attention_problem qt_attention_problem_of(const struct qt_operands *operands) {
    struct qt_attention_problem p = qt_attention_layout(&operands->shape, operands->n);
    p.k.data = operands->stored;
    p.v.data = (const uint8_t *)operands->stored + v_offset(&p);
    p.q = operands->input;
    p.mask.data = (const uint8_t *)operands->input + p.q_stream_stride;
    p.output = operands->output;
    return p;
}

size_t qt_attention_stored_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    (void)hold;
    const struct qt_attention_problem p = qt_attention_layout(shape, 0);
    return v_offset(&p) + p.v.stream_stride;
}

size_t qt_attention_input_bytes(const struct qt_shape *shape, int64_t n) {
    const struct qt_attention_problem p = qt_attention_layout(shape, n);
    return p.q_stream_stride + p.mask.stream_stride;
}

// A half with a random sign and fraction, from 2^exponent up to twice that.
static uint16_t random_half(uint64_t *state, int exponent) {
    return (uint16_t)((qt_random(state) & 0x83ff) + HALF_ONE + exponent * 1024);
}

static void draw_block(enum qt_cache_type type, uint64_t *state, uint8_t *block) {
    const int bytes = qt_cache_formats[type].block_bytes;
    if (qt_is_quantized(type)) {
        const struct qt_format *f = &qt_formats[qt_cache_formats[type].weight_format];
        for (int i = 0; i < bytes; i++)
            block[i] = (uint8_t)qt_random(state);
        const uint16_t halves[] = {random_half(state, -ilogb(f->max_value)),
                                   random_half(state, -1)};
        memcpy(block, halves, f->has_min ? 4 : 2);
    } else if (type == QT_CACHE_F16) {
        const uint16_t half = random_half(state, -(int)(qt_random(state) % 4));
        memcpy(block, &half, sizeof half);
    } else {
        float x;
        qt_random_activations(state, &x, 1);
        memcpy(block, (const uint8_t *)&x + sizeof x - bytes, bytes); // BF16 is the upper half
    }
}

void qt_random_cache(enum qt_cache_type type, uint64_t *state, void *values, int64_t count) {
    enum { DRAWN = 1 << 15, RUN = 1024 }; // later values are copies of runs of the first ones
    const int block = qt_cache_formats[type].block;
    uint8_t *bytes = values;
    for (int64_t i = 0; i < QT_MIN(count, DRAWN); i += block)
        draw_block(type, state, bytes + qt_cache_bytes(type, i));
    for (int64_t i = DRAWN; i < count; i += RUN)
        memcpy(bytes + qt_cache_bytes(type, i),
               bytes + qt_cache_bytes(type, qt_random(state) % (DRAWN - RUN)),
               qt_cache_bytes(type, QT_MIN(RUN, count - i)));
}

void qt_attention_make_stored(const struct qt_shape *shape, void *stored) {
    const struct qt_attention_problem p = qt_attention_layout(shape, 0);
    uint8_t *bytes = stored;
    uint64_t state = 1;
    qt_random_cache(p.k.type, &state, bytes, p.cells * p.k.heads * p.k.size);
    memset(bytes + p.k.stream_stride, 0, v_offset(&p) - p.k.stream_stride);
    qt_random_cache(p.v.type, &state, bytes + v_offset(&p), p.cells * p.v.heads * p.v.size);
}

void qt_attention_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input) {
    const struct qt_attention_problem p = qt_attention_layout(shape, n);
    uint64_t state = 2;
    // Logits of 0 have no error, which leaves the bound as tight as it gets.
    if (one_hot)
        memset(input, 0, p.q_stream_stride);
    else
        qt_random_activations(&state, input, n * p.heads * p.k.size);
    uint16_t *mask = (uint16_t *)((uint8_t *)input + p.q_stream_stride);
    for (int64_t token = 0; token < n; token++) {
        const int64_t last = one_hot ? token % p.cells : QT_MAX(p.cells - n + token, 0);
        const int64_t first = one_hot ? last : 0;
        for (int64_t cell = 0; cell < p.cells; cell++)
            *mask++ = cell >= first && cell <= last ? 0 : QT_MASKED;
    }
}
