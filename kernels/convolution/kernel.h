// The short causal convolution before a recurrent layer, which filters each channel along time.
//
// ggml keeps a token's channels together, but wants a channel's tokens together here. So one node
// joins a channel's earlier values and the new tokens into a window, and the next filters windows
// back into tokens. Both are mostly transposition.
#pragma once

#include <stddef.h>

#include "kernels/units/units.h"

enum { QT_CONVOLUTION_CHANNELS = 64, QT_MAX_TAPS = 16 };

// Up to QT_CONVOLUTION_CHANNELS channels. Strides count floats.
struct qt_convolution_job {
    int channels, taps;
    int64_t n;
    // For each channel without gaps: its taps - 1 earlier values in a join, or else its weights.
    const float *constants;
    float *windows; // [channel][taps - 1 + n]
    float *tokens;  // [token][channel]
    size_t token_stride;
};

struct qt_convolution_kernel {
    void (*join)(const struct qt_convolution_job *job);   // writes the windows
    void (*filter)(const struct qt_convolution_job *job); // writes the tokens
};

QT_DECLARE_FOR_UNITS(qt_convolution_kernel)
