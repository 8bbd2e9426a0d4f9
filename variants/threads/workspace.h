// The scratch memory and the barrier of one team of threads. It serves one run at a time, of any
// operation.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct qt_workspace;

struct qt_workspace *qt_workspace_new(void); // NULL without memory
void qt_workspace_free(struct qt_workspace *workspace);

// Makes room for `own_bytes` on each of `threads` threads and for `shared_bytes` between them, and
// keeps the room of earlier calls. It allocates only to grow, and is false without memory. It must
// not be called during a run.
bool qt_workspace_reserve(struct qt_workspace *workspace, size_t own_bytes, size_t shared_bytes,
                          int threads);

// Waits for all `nth` threads. It spins briefly and then yields, so threads may outnumber cores.
void qt_barrier(struct qt_workspace *workspace, int nth);
