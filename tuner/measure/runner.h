// What runs inside a worker process. Each keeps its operands and threads for the next request,
// until the process ends.
#pragma once

#include "tuner/host/backends.h"
#include "tuner/measure/trial.h"

// Variants and probes.
void qt_answer_own(const struct qt_request *request, struct qt_reply *reply);

// Both handoffs.
void qt_answer_in_ggml(struct qt_backends *backends, const struct qt_request *request,
                       struct qt_reply *reply);
