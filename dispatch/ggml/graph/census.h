// Tells the process's status how well the shapes that it runs were tuned.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// Counts the plan of the task's weight, unless that has been counted.
void qt_count_plan(const struct qt_task *task);
// Starts anew, once no model is left.
void qt_forget_plans(void);
