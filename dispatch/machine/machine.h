// The kind of machine that this is, and how much of it this process may use.
#pragma once

#include <stdint.h>

#include "db/id.h"
#include "dispatch/support/error.h"

enum { QT_MAX_THREAD_COUNTS = 16 };

struct qt_thread_count {
    int threads;
    const char *reason; // such as "one per core"
};

struct qt_machine {
    // The same under any affinity mask, cgroup and number of cores.
    char key[QT_ID_SIZE]; // the hash of `identity`
    char identity[768];   // CPU model, features, kinds of core and their caches
    char name[128];       // the CPU model, for people

    // Within the affinity mask and the cpuset.
    int cpus, cores, core_kinds, numa_nodes;
    int64_t cache_bytes;         // of all last-level caches together; 0 if unknown
    int64_t core_cache_bytes[2]; // of the first core, at levels 1 and 2; 0 if unknown
    double cpu_quota;            // CPUs' worth of time that the cgroup allows; 0: no limit

    // Worth trying, without repeats, the likeliest first. There is at least one.
    struct qt_thread_count thread_counts[QT_MAX_THREAD_COUNTS];
    int thread_count_total;
};

struct hwloc_topology;
struct hwloc_bitmap_s;

// The whole machine, and the CPUs of it that this process may use. The caller frees both.
bool qt_load_topology(struct hwloc_topology **topology, struct hwloc_bitmap_s **usable,
                      struct qt_error *error);

// QTUNE_ISA does not change the key.
bool qt_this_machine(struct qt_machine *machine, struct qt_error *error);

// The same for any loaded topology, of which the CPUs in `usable` may be used.
bool qt_machine_describe(struct hwloc_topology *topology, const struct hwloc_bitmap_s *usable,
                         double cpu_quota, uint32_t features, struct qt_machine *machine,
                         struct qt_error *error);
