// The kernel of gated linear units, for the vector unit whose header comes first.
#pragma once

#include "kernels/glu/kernel.h"
#include "kernels/vectors/exponential.h"

// A NaN stays, as in ggml.
QT_INLINE vfloat at_most(vfloat x, float limit) {
    return choose(x > limit, splat(limit), x);
}

QT_INLINE vfloat gated(const struct qt_glu *glu, enum qt_glu_kind kind, vfloat g, vfloat up) {
    if (kind == QT_REGLU)
        return choose(g > 0.0f, g * up, splat(0));
    if (kind == QT_SWIGLU_CLAMP || kind == QT_SWIGLU_OAI) {
        g = at_most(g, glu->limit);
        up = -at_most(-at_most(up, glu->limit), glu->limit);
    }
    vfloat z = g;
    if (kind == QT_GEGLU)
        z *= add_product(splat((float)QT_GELU_SLOPE), g * g,
                         splat((float)(QT_GELU_SLOPE * QT_GELU_CUBE)));
    else if (kind == QT_GEGLU_QUICK)
        z *= (float)QT_QUICK_GELU_SLOPE;
    else if (kind == QT_SWIGLU_OAI)
        z *= glu->alpha;
    return g / (1 + wide_exponential(-z)) * (kind == QT_SWIGLU_OAI ? up + 1 : up);
}

QT_INLINE void apply_kind(const struct qt_glu *glu, enum qt_glu_kind kind, const float *gate,
                          const float *up, float *out, int count) {
    for (int i = 0; i < count; i += LANES)
        store(out + i, gated(glu, kind, load(gate + i), load(up + i)));
}

static void apply_to_vectors(struct qt_glu glu, const float *gate, const float *up, float *out,
                             int count) {
#define APPLY(name)                                                                                \
    if (glu.kind == QT_##name)                                                                     \
        apply_kind(&glu, QT_##name, gate, up, out, count);
    QT_GLU_KINDS(APPLY)
}

static void apply_glu(const struct qt_glu *glu, const float *gate, const float *up, float *out,
                      int count) {
    const int whole = count / LANES * LANES;
    apply_to_vectors(*glu, gate, up, out, whole);
    if (whole == count)
        return;
    const size_t bytes = (size_t)(count - whole) * sizeof(float);
    float last[2][LANES] = {{0}};
    memcpy(last[0], gate + whole, bytes);
    memcpy(last[1], up + whole, bytes);
    apply_to_vectors(*glu, last[0], last[1], last[0], LANES);
    memcpy(out + whole, last[0], bytes);
}

const struct qt_glu_kernel FOR_UNIT(qt_glu_kernel) = {apply_glu};
