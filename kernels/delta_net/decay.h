// Decays, which are kept as a vector for each LANES channels, or as one vector for all.
#pragma once

#include "kernels/delta_net/kernel.h"
#include "kernels/vectors/exponential.h"

QT_INLINE int decay_floats(int size, bool channels) {
    return channels ? size : LANES;
}

QT_INLINE vfloat decay_at(const float *decays, int channel, bool channels) {
    return load(decays + (channels ? channel : 0));
}

// What is all but gone becomes zero, as products with it would soon be subnormal, and so very slow.
QT_INLINE vfloat flush_decay(vfloat decay) {
    return choose(decay < 0x1p-60f, splat(0), decay);
}

QT_INLINE void decays_of_gate(const float *gate, int size, bool channels, float *decays) {
    for (int i = 0; i < decay_floats(size, channels); i += LANES)
        store(decays + i, flush_decay(wide_exponential(channels ? load(gate + i) : splat(*gate))));
}
