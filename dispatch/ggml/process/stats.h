// The counts that QTUNE_STATS gets at exit. Thread-safe.
#pragma once

#include "variants/operation.h"

// Why a node of one of qtune's operations stayed with ggml.
enum qt_handoff {
    QT_LEFT_FOR_VECDOT,
    QT_LEFT_TO_HOST,
    QT_LEFT_ON_OTHER_BACKEND,
    QT_LEFT_FOR_CALLBACK,
    QT_LEFT_UNSUPPORTED,
    QT_LEFT_WITHOUT_MEMORY,
    QT_HANDOFF_COUNT
};

struct qt_handoff_counts {
    int64_t at[QT_MAX_OPERATIONS][QT_HANDOFF_COUNT]; // by the index of the operation
};

void qt_count_taken(const struct qt_operation *operation, const struct qt_candidate *variant);
void qt_count_handoffs(const struct qt_handoff_counts *counts);
void qt_count_refused_pack(void);

// Also says so, the first time.
void qt_count_failed_allocation(const char *purpose);

// One checked node. `worst` is an error over its tolerance. `failure` describes the first output
// that was out of tolerance, and is logged if no node of the operation has failed before.
void qt_count_check(const struct qt_operation *operation, int64_t outputs, int64_t failures,
                    double worst, const char *failure);
