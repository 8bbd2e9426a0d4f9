// A plan says how a shape's tensors are held, and which candidate runs at each n and thread count.
// It is worked out ahead, and never changes. The hook runs it, and the reports print it.
#pragma once

#include "dispatch/plan/hold.h"

// Bytes and seconds are for one slice: a dense tensor, or one expert.
struct qt_plan {
    struct qt_shape shape;
    enum qt_hold hold;   // QT_HOLD_NATIVE for an operation without weights
    enum qt_basis basis; // of the hold
    size_t pack_bytes;   // 0 unless packed or expanded
    bool reads_original; // at some n, so the file's blocks must stay resident
    // Seconds of the workload that the pack saves, per byte that the plan keeps resident.
    double reward;
    double seconds[QT_HOLD_COUNT]; // of the workload in each hold; 0 where that is not known
    bool doubtful;                 // those seconds come from a doubtful race
    struct qt_routes *routes;
};

// Decides the hold for `threads` threads, among the `fitting` ones. A count of 0 stands for the
// machine's likeliest. NULL only without memory.
struct qt_plan *qt_plan_new(const struct qt_races *races, const struct qt_series_index *index,
                            const struct qt_shape *shape, int threads, uint32_t fitting);
void qt_plan_free(struct qt_plan *plan); // takes NULL

// The hot path, which takes no lock and allocates nothing. `has_pack` false gives the fallback for
// a refused pack, and plans without a pack ignore it. The variant's `hold` says what it reads.
// NULL hands off to the host; without a host it means that every variant has failed here.
const struct qt_candidate *qt_plan_lookup(const struct qt_plan *plan, bool has_pack, int64_t n,
                                          int threads);

// Why that lookup gives what it gives. `last_n`, unless NULL, gets the largest n up to which all
// of the reason stays the same; that is INT64_MAX in the end.
struct qt_choice qt_plan_explain(const struct qt_plan *plan, bool has_pack, int64_t n, int threads,
                                 int64_t *last_n);
