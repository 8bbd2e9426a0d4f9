// A taken node's run on ggml's threads.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// ggml calls this on every thread, with a struct qt_task.
ggml_custom_op qt_run_task;
