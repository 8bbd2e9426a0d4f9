// What an operation supplies so that the tuner can find its cases in a model and time them in ggml.
#pragma once

#include "tuner/cli/command.h"
#include "tuner/gguf/model.h"
#include "tuner/host/peer.h"

// One shape that a command measures or shows, and the part that it plays in a model.
struct qt_target {
    struct qt_shape shape;
    const struct qt_model_group *weights; // the model's tensors of this shape, or NULL
    double runs_per_token;                // in the whole model
    double token_share;                   // of a batch, that one run gets
    int together;                         // tensors that one run visits, as experts are
    bool last_token_only;                 // of a prompt, as in the output layer
    // Without a model, tuning finishes one stage of common shapes before the next, and other
    // commands take only stage 0.
    int stage;
};

typedef void qt_add_target_fn(struct qt_target target, void *context);

// Where the nodes of a graph are being made.
struct qt_node_builder {
    const struct qt_peer *peer;
    struct ggml_context *context;
};

// Lets a new tensor lie at an address of the caller's, and returns it.
struct ggml_tensor *qt_place(const struct qt_node_builder *builder, struct ggml_tensor *tensor,
                             const void *address);

// A dense F32 tensor at such an address.
struct ggml_tensor *qt_new_floats(const struct qt_node_builder *builder, const void *address,
                                  int64_t ne0, int64_t ne1, int64_t ne2);
// An adapter's `new_stored`, for nodes that make their own tensors from its address.
struct ggml_tensor *qt_new_stored_bytes(const struct qt_node_builder *builder,
                                        const struct qt_shape *shape);

// The stage of what only some models have, or what gains little: the last, unless it is asked for.
static inline int qt_stage_of_extras(const struct qt_options *options,
                                     const struct qt_model *model) {
    return model || options->given & QT_FLAG_OPERATION ? 0 : 2;
}

enum { QT_MAX_TENSORS_PER_NODE = 16 };

struct qt_tuning_adapter {
    const struct qt_operation *operation;
    // Lists the model's shapes or, with NULL, the common ones or those that the options name.
    void (*list_targets)(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context);

    bool (*peer_has)(const struct qt_peer *peer, int format);
    // A tensor without memory, whose bytes are those of the stored operand.
    struct ggml_tensor *(*new_stored)(const struct qt_node_builder *builder,
                                      const struct qt_shape *shape);
    // A node that computes the operands' output from their input and that tensor. It has no memory.
    struct ggml_tensor *(*new_node)(const struct qt_node_builder *builder,
                                    struct ggml_tensor *stored, const struct qt_operands *operands);
};

const struct qt_tuning_adapter *qt_tuning_adapter_of(const struct qt_operation *operation);
