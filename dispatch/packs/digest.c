// Each step multiplies two words to 128 bits and folds the halves, as wyhash does.
#include "dispatch/packs/digest.h"

#include "kernels/compiler.h"

#include <string.h>

enum { LANES = 4, STEP_BYTES = LANES * 16 };

// The fractions of the square roots of the first primes.
static const uint64_t keys[LANES] = {0x6a09e667f3bcc909, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                     0xa54ff53a5f1d36f1};

QT_INLINE uint64_t fold(uint64_t a, uint64_t b) {
    const __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

QT_INLINE void absorb(uint64_t lanes[LANES], const uint8_t *bytes) {
    QT_UNROLL
    for (int i = 0; i < LANES; i++) {
        uint64_t words[2];
        memcpy(words, bytes + i * sizeof words, sizeof words);
        lanes[i] = fold(words[0] ^ keys[i], words[1] ^ lanes[i]);
    }
}

uint64_t qt_digest(uint64_t seed, const void *data, size_t bytes) {
    uint64_t lanes[LANES], digest = bytes;
    for (int i = 0; i < LANES; i++)
        lanes[i] = fold(seed ^ keys[i], keys[(i + 1) % LANES]);
    const uint8_t *at = data;
    for (; bytes >= STEP_BYTES; bytes -= STEP_BYTES, at += STEP_BYTES) {
        __builtin_prefetch(at + 2048);
        absorb(lanes, at);
    }
    uint8_t tail[STEP_BYTES] = {0};
    memcpy(tail, at, bytes);
    absorb(lanes, tail);
    for (int i = 0; i < LANES; i++)
        digest = fold(digest ^ lanes[i], keys[i]);
    return digest;
}
