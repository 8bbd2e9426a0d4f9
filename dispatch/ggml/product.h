// A taken node, as it runs on ggml's threads.
#pragma once

#include "dispatch/ggml/node.h"
#include "dispatch/packs.h"

// What the taken nodes of one graph share.
struct qt_crew {
    const struct qt_host *host;
    struct qt_team team;
    int threads; // that there is scratch for; any further ones idle
    char *lists; // for each thread, list_bytes for its own list of products and columns
    size_t list_bytes;
    int check_samples;
    int threads_seen; // set by the first node that runs
};

struct qt_task {
    struct qt_node node;
    struct qt_weight *weight;
    const struct qt_matmul_variant *variant; // NULL: not taken
    struct qt_crew *crew;
    uint64_t activation_tag;
    bool awaits_packing;
    bool ran;

    int position; // in the graph
    bool swapped;
    int op; // the node's own, while swapped
    int32_t op_params[GGML_OP_PARAMS];
};

// A multiple of 64.
size_t qt_list_bytes(const struct qt_node *node);

// ggml calls this on every thread, with a struct qt_task.
void qt_compute_product(struct ggml_tensor *y, int ith, int nth, void *userdata);

// The expert that a token uses in a slot, or -1 for none.
int64_t qt_expert_of(const struct ggml_tensor *y, int64_t slot, int64_t token);
