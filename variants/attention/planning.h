// The shape under which the hook and the library ask for a plan.
#pragma once

#include "variants/attention/variant.h"

// A context grows by a few cells at a time. Powers of two keep its plans few.
static inline int64_t qt_planned_depth(int64_t depth) {
    int64_t planned = 256;
    while (planned < depth && planned < 1 << 30)
        planned *= 2;
    return planned;
}

static inline struct qt_shape qt_attention_planned_shape(const struct qt_attention_problem *p) {
    struct qt_shape shape = qt_attention_shape_of(p);
    shape.sizes[QT_CACHE_DEPTH] = qt_planned_depth(shape.sizes[QT_CACHE_DEPTH]);
    return shape;
}
