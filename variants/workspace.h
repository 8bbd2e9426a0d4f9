// The scratch memory and synchronisation of one team of threads. It serves one run at a time.
#pragma once

#include "variants/variant.h"

struct qt_workspace *qt_workspace_new(void); // NULL without memory
void qt_workspace_free(struct qt_workspace *workspace);

// Makes room for any m and n of this variant, format and k, on up to `threads` threads, and keeps
// the room of earlier calls. Not during a run. Allocates only to grow; false without memory.
bool qt_workspace_reserve(struct qt_workspace *workspace, const struct qt_variant *variant,
                          enum qt_format_id format, int64_t k, int threads);

// Waits for all `nth` threads. It spins briefly and then yields, so threads may outnumber cores.
void qt_barrier(struct qt_workspace *workspace, int nth);
