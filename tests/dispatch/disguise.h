// A library between the hook and ggml, with which a real ggml passes for one that is not at hand.
#pragma once

#include "tests/dispatch/ggml.h"

struct disguise {
    struct ggml_backend *gpu;              // is named like one
    struct ggml_backend_device *offloader; // is in the registry, and wants every op
    struct ggml_backend_buffer *repacking; // is no host buffer, like those of ggml's repacking
    bool moved_name;                       // struct ggml_tensor has another layout
    bool renumbered_ops;                   // and ops that are not what they are called
    bool no_names;                         // backends have NULL for theirs
    bool forked_types;                     // the id of Q4_0 is another format's
    bool transposed_states;                // its delta rule reads the state the other way round
};

extern __attribute__((visibility("default"))) struct disguise disguise;
