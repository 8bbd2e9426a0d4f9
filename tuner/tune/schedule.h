// What to measure, in which order and for how long. It measures and reads the clock only through
// its caller.
#pragma once

#include "tuner/measure/targets.h"

// One race: all candidates for a group at one n and thread count.
struct qt_task {
    const struct qt_model_group *group;
    int n, threads;
    bool essential; // without it, the planner cannot choose how to hold the group
    bool done;
};

struct qt_tasks {
    struct qt_task *at;
    int count;
};

// The n that stands for generation and the one that stands for a prompt, among those tuned.
// `batches` is the user's list, and may be empty.
int qt_generation_batch(const struct qt_numbers *batches);
int qt_prompt_batch(const struct qt_model_group *group, const struct qt_numbers *batches);

// Adds a group's tasks, the most useful first. threads[0] is the likeliest count.
void qt_add_tasks(struct qt_tasks *tasks, const struct qt_model_group *group,
                  const struct qt_numbers *batches, const int *threads, int thread_count);

// About how long a task takes beside the others of its group.
double qt_task_effort(const struct qt_task *task);

struct qt_schedule {
    struct qt_task *tasks; // group by group
    int count;
    double deadline;
    double (*now)(void *context);
    enum qt_outcome (*run)(void *context, const struct qt_task *task, double allowance);
    void *context;
};

// Gives each group a slice of the time by its share of the work. What does not fit into a slice,
// or would crowd out a later group's essential tasks, waits until all groups have had theirs.
enum qt_outcome qt_run_schedule(const struct qt_schedule *schedule);
