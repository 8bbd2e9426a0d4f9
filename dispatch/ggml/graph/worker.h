// An RPC worker's buffers arrive without their purpose, so the hook tells it from their use.
//
// A buffer that a graph writes to holds activations or a cache, and is marked as such for good. One
// that graphs only read, and that holds a whole matrix which they multiply by, is marked as
// weights. A worker has no scheduler, and so nothing else reads these marks.
#pragma once

#include "dispatch/ggml/host/backends.h"

void qt_mark_worker_buffers(struct qt_host *host, struct qt_backends backends,
                            struct ggml_cgraph *graph);
