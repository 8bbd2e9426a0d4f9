// The counts that QTUNE_STATS gets at exit. Thread-safe.
#pragma once

#include "variants/matmul/variant.h"

// Why a product of a quantized weight stayed with ggml.
enum qt_handoff {
    QT_LEFT_FOR_VECDOT,
    QT_LEFT_TO_HOST,
    QT_LEFT_ON_OTHER_BACKEND,
    QT_LEFT_FOR_CALLBACK,
    QT_LEFT_UNSUPPORTED,
    QT_LEFT_WITHOUT_MEMORY,
    QT_HANDOFF_COUNT
};

void qt_count_taken(const struct qt_matmul_variant *variant);
void qt_count_handoffs(const int64_t counts[QT_HANDOFF_COUNT]);
void qt_count_refused_pack(void);

// Also says so, the first time.
void qt_count_failed_allocation(const char *purpose);

// One checked product. `worst` is an error over its tolerance; `failure` describes the first output
// that was out of tolerance, and is logged if no product has failed before.
void qt_count_check(int64_t outputs, int64_t failures, double worst, const char *failure);
