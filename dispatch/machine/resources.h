// What the kernel and this process's cgroups (version 1 or 2, at every level) leave to it.
// `root` is "" for the running system, or a folder that stands for "/".
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Bytes that can be allocated without swapping or meeting a limit; 0 if unknown.
int64_t qt_available_memory(const char *root);

// CPUs' worth of time; 0 without a quota.
double qt_cpu_quota(const char *root);

// Whether more than one NUMA node has CPUs. An untuned host asks this, and never loads hwloc.
bool qt_has_several_nodes(const char *root);
