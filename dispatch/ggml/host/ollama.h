// Ollama 0.24 and its forerunners link ggml's scheduler into their program, and load only the
// backends. So the hook sees the CPU backend compute, and never sees a weight written or freed.
//
// Packs are safe there for another reason. A runner process loads one model, refuses to load a
// second, writes no weight after its first graph, and is killed to unload it. It reads quantized
// weights only in graphs, so their originals may be erased.
#pragma once

#include "dispatch/ggml/host/backends.h"
#include "dispatch/ggml/host/caller.h"

bool qt_is_ollama_runner(void);

// Where the caller, a runner's CPU backend, computes. It has no `cpu` if that cannot be started.
struct qt_backends qt_ollama_backends(const struct qt_caller *caller);
