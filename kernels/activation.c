#include "kernels/activation.h"

#include "kernels/bytes.h"

float qt_quantize_block(const float *x, int count, int8_t *q) {
    uint32_t peak_bits = 0;
    for (int i = 0; i < count; i++)
        peak_bits = QT_MAX(peak_bits, qt_load32(x + i) & 0x7fffffff);
    const float peak = qt_float_from_bits(peak_bits);
    const float multiplier = qt_activation_multiplier(peak);
    for (int i = 0; i < count; i++) {
        // A float near 1.5 * 2^23 has no fraction, so this sum rounds, and its low byte is the
        // result.
        const float shifted = x[i] * multiplier + 0x1.8p23f;
        q[i] = (int8_t)qt_load32(&shifted);
    }
    return peak / 127.0f;
}
