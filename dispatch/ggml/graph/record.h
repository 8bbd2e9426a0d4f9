// QTUNE_RECORD: the cases that a program computes, with their time, as lines of JSON at exit.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// Counts the tasks of a graph that has been computed, whether qtune or ggml ran them. Thread-safe.
void qt_record_tasks(const struct qt_task *tasks, int count);
