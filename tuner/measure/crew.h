// Threads that stay up between samples, and sleep there.
#pragma once

#include "tuner/measure/stopwatch.h"

typedef void qt_crew_fn(void *context, int ith, int nth);

// Makes *crew, which may be NULL, a crew of `threads`, the caller among them.
struct qt_crew;
void qt_crew_resize(struct qt_crew **crew, int threads);

// Runs the function on every thread `repeats` times, with a barrier after each. The lap starts
// when all are awake.
struct qt_lap qt_crew_run(struct qt_crew *crew, qt_crew_fn *function, void *context, int repeats);
