// Threads that stay up between samples, and sleep there. On a NUMA machine they are pinned to its
// nodes in turn.
#pragma once

#include "tuner/measure/stopwatch.h"

typedef void qt_pool_fn(void *context, int ith, int nth);

// Gives `*pool`, which may be NULL, this many threads, the caller among them.
struct qt_pool;
void qt_pool_resize(struct qt_pool **pool, int threads);

// Runs the function on every thread `repeats` times, with a barrier after each. The lap starts
// when all are awake.
struct qt_lap qt_pool_run(struct qt_pool *pool, qt_pool_fn *function, void *context, int repeats);
