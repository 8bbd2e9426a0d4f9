// The hook's counts in words. The hook and `qtune status` both speak through this.
#pragma once

#include "dispatch/ggml/process/status.h"

#include <jansson.h>

#define QT_NO_GRAPH "the program computed no graph; qtune starts when a model first runs"
#define QT_PROBE_FAULT                                                                             \
    "leaving this ggml alone: %s; use llama.cpp b6441 or later, and the newest qtune"

struct qt_reason {
    const char *name;   // in JSON
    const char *phrase; // as in "12 nodes were left to ggml because ..."
    const char *advice;
};

extern const struct qt_reason qt_reasons[QT_HANDOFF_COUNT];

// An object with `taken`, `handed_off` and `handoffs`.
json_t *qt_counts_json(const struct qt_operation_status *counts);

// Whether qtune has computed any node. If not, `why` says why and what to do.
bool qt_has_taken_nodes(const struct qt_status *status, struct qt_error *why);
