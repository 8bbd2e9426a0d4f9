// The operands on which variants are verified and timed. variant.h gives their layout.
#pragma once

#include "variants/attention/variant.h"

size_t qt_attention_stored_bytes(const struct qt_shape *shape, enum qt_hold hold);
size_t qt_attention_input_bytes(const struct qt_shape *shape, int64_t n);
void qt_attention_make_stored(const struct qt_shape *shape, void *stored);
void qt_attention_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input);

// The problem of such operands, without their addresses.
struct qt_attention_problem qt_attention_layout(const struct qt_shape *shape, int64_t n);

// Seeded values of about the size that a model's cache holds. `count` is whole blocks.
void qt_random_cache(enum qt_cache_type type, uint64_t *state, void *values, int64_t count);
