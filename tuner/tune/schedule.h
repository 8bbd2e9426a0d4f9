// What to measure, in which order and for how long. It measures and reads the clock only through
// its caller.
#pragma once

#include "tuner/measure/harness.h"
#include "tuner/measure/sampling.h"
#include "tuner/targets/targets.h"

// What one race times: a target at one n and thread count.
struct qt_case {
    const struct qt_target *target;
    int n, threads;
    bool essential; // without it, the planner cannot choose the target's hold
    bool stored;    // before this run, though perhaps in a doubtful race
    bool done;
};

struct qt_cases {
    struct qt_case *at;
    int count;
};

// The n that stands for generation and the one that stands for a prompt, among those tuned.
// `batches` is the user's list, and may be empty.
int qt_generation_batch(const struct qt_numbers *batches);
int qt_prompt_batch(const struct qt_target *target, const struct qt_numbers *batches);

// Adds a target's cases, the most useful first. threads[0] is the likeliest count. The others get
// only a few n, unless they are `asked_for`.
void qt_add_cases(struct qt_cases *cases, const struct qt_target *target,
                  const struct qt_numbers *batches, const int *threads, int thread_count,
                  bool asked_for);

struct qt_schedule {
    struct qt_case *cases; // target by target
    int count;
    double deadline;
    double (*now)(void *context);
    enum qt_outcome (*run)(void *context, const struct qt_case *c, double allowance);
    void *context;
};

// Gives each target a slice of the time by its share of the work. What does not fit into a slice,
// or would crowd out a later target's essential cases, waits until all targets have had theirs.
enum qt_outcome qt_run_schedule(const struct qt_schedule *schedule);
