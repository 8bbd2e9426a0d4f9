// Counts for the process's status, and for QTUNE_STATS at exit. Thread-safe.
#pragma once

#include "dispatch/ggml/process/status.h"

// By the index of the operation.
struct qt_graph_counts {
    int64_t taken[QT_MAX_OPERATIONS], handoffs[QT_MAX_OPERATIONS][QT_HANDOFF_COUNT];
};

// After a few graphs of which qtune has taken nothing, this also says why.
void qt_count_graph(const struct qt_graph_counts *counts);
void qt_count_packs(void); // the bytes that they take now
void qt_count_variant(const struct qt_operation *operation, const struct qt_candidate *variant);
void qt_count_refused_pack(void);

// Also says so, the first time.
void qt_count_failed_allocation(const char *purpose);

// One checked node. `worst` is an error over its tolerance. `failure` describes the first output
// that was out of tolerance, and is logged if no node of the operation has failed before.
void qt_count_check(const struct qt_operation *operation, int64_t outputs, int64_t failures,
                    double worst, const char *failure);
