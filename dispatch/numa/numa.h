// Puts packs, and the tuner's threads, on the nodes of a NUMA machine. On any other machine, and
// wherever hwloc or the kernel refuses, these do nothing, which costs only speed.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct qt_workspace;

// Gives each node of a seated team its threads' share of every slice. One thread calls this before
// the pack's pages are first written. A memory policy that the user has set takes precedence.
void qt_bind_pack(const struct qt_workspace *workspace, int nth, void *pack, size_t slice_bytes,
                  int64_t slices);

// Pins the calling thread as llama.cpp's `--numa distribute` pins thread `ith`, but within the
// affinity mask that the process had at the first call. It is never called on a host's threads.
void qt_distribute_thread(int ith);
