// Lets operations fuse the tasks of a graph, and takes the nodes that others compute out of it.
#pragma once

#include "dispatch/ggml/graph/graph.h"

// This comes last, once all tasks are swapped in. Swapping them out undoes it.
void qt_fuse_tasks(struct qt_swap *swap, struct ggml_tensor *const *nodes, int count);
