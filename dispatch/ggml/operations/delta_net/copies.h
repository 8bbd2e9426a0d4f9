// llama.cpp gathers a layer's state from its cache, runs the delta rule on it, and copies the new
// state back. In generation each copy takes longer than the rule, and runs on one thread.
#pragma once

#include "dispatch/ggml/operations/adapter.h"
#include "variants/delta_net/delta_net.h"

extern const struct qt_node_adapter qt_delta_net_nodes;

// Has tasks skip those two nodes, wherever nothing else needs what they write.
void qt_skip_state_copies(const struct qt_graph_view *graph);

// Points a task's problem at the cache, in place of the nodes that it skips.
void qt_point_at_cache(const struct qt_task *task, struct qt_delta_problem *problem);
