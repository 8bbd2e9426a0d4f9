#include "tuner/tune/schedule.h"

#include "tuner/cli/options.h"
#include "tuner/cli/output.h"

#include <math.h>
#include <stdlib.h>

enum { PROMPT_TOKENS = 512 };

// The part of the time that is shared by work; the rest is shared evenly.
static const double BY_WORK = 0.7;
// A race shorter than this, per unit of effort, says little: fewer good ones are worth more.
static const double USEFUL_SECONDS = 0.12;

static const struct qt_numbers dense_batches = {9, {1, 2, 3, 4, 8, 16, 32, 128, PROMPT_TOKENS}};
static const struct qt_numbers expert_batches = {7, {1, 2, 3, 4, 8, 16, 32}};

static struct qt_numbers batches_of(const struct qt_model_group *group,
                                    const struct qt_numbers *given) {
    if (given->count || !group->experts)
        return given->count ? *given : dense_batches;
    struct qt_numbers batches = expert_batches;
    qt_numbers_add(&batches, qt_prompt_batch(group, given));
    return batches;
}

int qt_generation_batch(const struct qt_numbers *batches) {
    return batches->count ? batches->at[0] : 1;
}

int qt_prompt_batch(const struct qt_model_group *group, const struct qt_numbers *batches) {
    if (batches->count)
        return batches->at[batches->count - 1];
    return group->experts ? (int)QT_DIV_UP(PROMPT_TOKENS * group->experts_used, group->experts)
                          : PROMPT_TOKENS;
}

// Tasks on the same side of QT_LARGEST_SMALL_BATCH share their weights, so they stay together.
enum rank {
    LARGEST,
    SMALLEST,
    SMALLEST_ON_OTHER_THREADS,
    SMALL_SPREAD, // every other power of two, from which the rest can be borrowed
    SMALL,
    PROMPT_ON_OTHER_THREADS,
    LARGE,
    LARGE_ON_OTHER_THREADS,
    SMALL_ON_OTHER_THREADS,
    RANK_COUNT,
};

static enum rank rank_of(const struct qt_numbers *batches, int prompt, int n, bool likeliest) {
    const bool small = n <= QT_LARGEST_SMALL_BATCH;
    if (n == batches->at[0])
        return likeliest ? SMALLEST : SMALLEST_ON_OTHER_THREADS;
    if (!likeliest && n == prompt)
        return PROMPT_ON_OTHER_THREADS;
    if (!likeliest)
        return small ? SMALL_ON_OTHER_THREADS : LARGE_ON_OTHER_THREADS;
    if (n == batches->at[batches->count - 1])
        return LARGEST;
    if (!small)
        return LARGE;
    return n == 2 || n == 8 || n == 32 || n == prompt ? SMALL_SPREAD : SMALL;
}

void qt_add_tasks(struct qt_tasks *tasks, const struct qt_model_group *group,
                  const struct qt_numbers *batches, const int *threads, int thread_count) {
    const struct qt_numbers sweep = batches_of(group, batches);
    const int prompt = qt_prompt_batch(group, batches);
    tasks->at = qt_need(
        reallocarray(tasks->at, tasks->count + sweep.count * thread_count, sizeof *tasks->at));
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        for (int t = 0; t < thread_count; t++)
            for (int i = 0; i < sweep.count; i++)
                if (rank_of(&sweep, prompt, sweep.at[i], t == 0) == rank)
                    tasks->at[tasks->count++] = (struct qt_task){group, sweep.at[i], threads[t],
                                                                 .essential = rank <= SMALLEST};
}

double qt_task_effort(const struct qt_task *task) {
    return 1 + task->n / 128.0;
}

static int end_of_group(const struct qt_schedule *schedule, int first) {
    int end = first;
    while (end < schedule->count && schedule->tasks[end].group == schedule->tasks[first].group)
        end++;
    return end;
}

static double effort_left(const struct qt_schedule *schedule, int first, int end) {
    double effort = 0;
    for (int i = first; i < end; i++)
        effort += schedule->tasks[i].done ? 0 : qt_task_effort(&schedule->tasks[i]);
    return effort;
}

// Of the time for this group and those after it.
static double share_of_group(const struct qt_schedule *schedule, int first) {
    double work = 0;
    int groups = 0;
    for (int at = first, end; at < schedule->count; at = end) {
        end = end_of_group(schedule, at);
        if (effort_left(schedule, at, end) > 0) {
            work += qt_work_per_token(schedule->tasks[at].group);
            groups++;
        }
    }
    return BY_WORK * qt_work_per_token(schedule->tasks[first].group) / work +
           (1 - BY_WORK) / groups;
}

// What the essential tasks have taken so far.
struct pace {
    double seconds;
    int tasks;
};

static double reserve_for_essentials(const struct qt_schedule *schedule, int first,
                                     const struct pace *pace) {
    int waiting = 0;
    for (int i = first; i < schedule->count; i++)
        waiting += schedule->tasks[i].essential && !schedule->tasks[i].done;
    return waiting * pace->seconds / QT_MAX(pace->tasks, 1);
}

static enum qt_outcome run_slice(const struct qt_schedule *schedule, int first, int end,
                                 struct pace *pace) {
    const double start = schedule->now(schedule->context);
    const double slice = (schedule->deadline - start) * share_of_group(schedule, first);
    bool ran_any = false;
    for (int i = first; i < end; i++) {
        struct qt_task *task = &schedule->tasks[i];
        const double now = schedule->now(schedule->context), left = start + slice - now;
        if (task->done)
            continue;
        if (now >= schedule->deadline)
            return QT_OUTCOME_OUT_OF_TIME;
        const bool can_wait =
            (ran_any && left <= 0) ||
            now + reserve_for_essentials(schedule, end, pace) > schedule->deadline;
        if (can_wait && !task->essential)
            continue;
        const double effort = qt_task_effort(task);
        const double allowance = fmax(left * effort / effort_left(schedule, i, end),
                                      fmin(USEFUL_SECONDS * effort, slice / 2));
        const enum qt_outcome outcome =
            schedule->run(schedule->context, task, fmin(allowance, (schedule->deadline - now) / 2));
        if (outcome != QT_OUTCOME_DONE)
            return outcome;
        task->done = ran_any = true;
        pace->seconds += task->essential ? schedule->now(schedule->context) - now : 0;
        pace->tasks += task->essential;
    }
    return QT_OUTCOME_DONE;
}

enum qt_outcome qt_run_schedule(const struct qt_schedule *schedule) {
    struct pace pace = {0};
    while (effort_left(schedule, 0, schedule->count) > 0) {
        for (int first = 0, end; first < schedule->count; first = end) {
            end = end_of_group(schedule, first);
            const enum qt_outcome outcome = effort_left(schedule, first, end) > 0
                                                ? run_slice(schedule, first, end, &pace)
                                                : QT_OUTCOME_DONE;
            if (outcome != QT_OUTCOME_DONE)
                return outcome;
        }
    }
    return QT_OUTCOME_DONE;
}
