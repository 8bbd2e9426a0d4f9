// In a host whose every read of a weight the hook sees, an original is erased once it is packed.
// These put it back, for good, before anything but a pack's variant reads it.
#pragma once

#include "dispatch/ggml/host/host.h"

// Call this once the graph's nodes are swapped in. `lookup` is one that reads a pack, or NULL.
void qt_restore_for_graph(struct qt_host *host, struct ggml_tensor *const *nodes, int count,
                          const struct ggml_tensor *lookup);

// The host is about to read a tensor, which may be any range of a buffer's bytes.
void qt_restore_for_reading(struct qt_host *host, const struct ggml_tensor *tensor, size_t offset,
                            size_t bytes);
