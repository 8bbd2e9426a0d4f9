#include "tuner/tune/schedule.h"

#include "tuner/cli/options.h"
#include "tuner/cli/output.h"

#include <math.h>
#include <stdlib.h>

// The part of the time that is shared by work; the rest is shared evenly.
static const double BY_WORK = 0.7;
// A race shorter than this, per unit of effort, says little: fewer good ones are worth more.
static const double USEFUL_SECONDS = 0.12;

static const struct qt_numbers whole_batches = {9, {1, 2, 3, 4, 8, 16, 32, 128, QT_PROMPT_TOKENS}};
// For a target that gets only a share of the tokens, as an expert does.
static const struct qt_numbers shared_batches = {7, {1, 2, 3, 4, 8, 16, 32}};
// For the later stages of common shapes. A race at the last speaks for any larger n.
static const struct qt_numbers few_batches = {3, {1, QT_SMALL_BATCH_TOKENS, 128}};

static struct qt_numbers batches_of(const struct qt_target *target,
                                    const struct qt_numbers *given) {
    if (given->count || target->token_share == 1)
        return given->count ? *given : target->stage ? few_batches : whole_batches;
    struct qt_numbers batches = shared_batches;
    qt_numbers_add(&batches, qt_prompt_batch(target, given));
    return batches;
}

int qt_generation_batch(const struct qt_numbers *batches) {
    return batches->count ? batches->at[0] : 1;
}

int qt_prompt_batch(const struct qt_target *target, const struct qt_numbers *batches) {
    if (batches->count)
        return batches->at[batches->count - 1];
    return qt_prompt_n(target->token_share);
}

// Cases on the same side of QT_LARGEST_SMALL_BATCH share their operands, so they stay together.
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

void qt_add_cases(struct qt_cases *cases, const struct qt_target *target,
                  const struct qt_numbers *batches, const int *threads, int thread_count,
                  bool asked_for) {
    const struct qt_numbers sweep = batches_of(target, batches);
    const int prompt = qt_prompt_batch(target, batches);
    cases->at = qt_need(
        reallocarray(cases->at, cases->count + sweep.count * thread_count, sizeof *cases->at));
    const enum rank end = asked_for || batches->count ? RANK_COUNT : LARGE_ON_OTHER_THREADS;
    if (target->stage && !asked_for)
        thread_count = 1;
    for (enum rank rank = 0; rank < end; rank++)
        for (int t = 0; t < thread_count; t++)
            for (int i = 0; i < sweep.count; i++)
                if (rank_of(&sweep, prompt, sweep.at[i], t == 0) == rank)
                    cases->at[cases->count++] = (struct qt_case){target, sweep.at[i], threads[t],
                                                                 .essential = rank <= SMALLEST};
}

static int end_of_target(const struct qt_schedule *schedule, int first) {
    int end = first;
    while (end < schedule->count && schedule->cases[end].target == schedule->cases[first].target)
        end++;
    return end;
}

static double effort_left(const struct qt_schedule *schedule, int first, int end) {
    double effort = 0;
    for (int i = first; i < end; i++)
        effort += schedule->cases[i].done ? 0 : qt_effort(schedule->cases[i].n);
    return effort;
}

// Of the time for this target and those after it.
static double share_of_target(const struct qt_schedule *schedule, int first) {
    double work = 0;
    int targets = 0;
    for (int at = first, end; at < schedule->count; at = end) {
        end = end_of_target(schedule, at);
        if (effort_left(schedule, at, end) > 0) {
            work += qt_work_per_token(schedule->cases[at].target);
            targets++;
        }
    }
    return BY_WORK * qt_work_per_token(schedule->cases[first].target) / work +
           (1 - BY_WORK) / targets;
}

// What the essential cases have taken so far.
struct pace {
    double seconds;
    int cases;
};

static double reserve_for_essentials(const struct qt_schedule *schedule, int first,
                                     const struct pace *pace) {
    int waiting = 0;
    for (int i = first; i < schedule->count; i++)
        waiting +=
            schedule->cases[i].essential && !schedule->cases[i].done && !schedule->cases[i].stored;
    return waiting * pace->seconds / QT_MAX(pace->cases, 1);
}

// Cases that have no race at all come before those that are only repeated.
static bool has_missing(const struct qt_schedule *schedule) {
    for (int i = 0; i < schedule->count; i++)
        if (!schedule->cases[i].done && !schedule->cases[i].stored)
            return true;
    return false;
}

static enum qt_outcome run_slice(const struct qt_schedule *schedule, int first, int end,
                                 struct pace *pace) {
    const double start = schedule->now(schedule->context);
    const double slice = (schedule->deadline - start) * share_of_target(schedule, first);
    const bool repeats_wait = has_missing(schedule);
    bool ran_any = false;
    for (int i = first; i < end; i++) {
        struct qt_case *c = &schedule->cases[i];
        const double now = schedule->now(schedule->context), left = start + slice - now;
        if (c->done || (c->stored && repeats_wait))
            continue;
        if (now >= schedule->deadline)
            return QT_OUTCOME_OUT_OF_TIME;
        const bool can_wait =
            (ran_any && left <= 0) ||
            now + reserve_for_essentials(schedule, end, pace) > schedule->deadline;
        if (can_wait && !c->essential)
            continue;
        const double effort = qt_effort(c->n);
        const double allowance = fmax(left * effort / effort_left(schedule, i, end),
                                      fmin(USEFUL_SECONDS * effort, slice / 2));
        const enum qt_outcome outcome =
            schedule->run(schedule->context, c, fmin(allowance, (schedule->deadline - now) / 2));
        if (outcome != QT_OUTCOME_DONE)
            return outcome;
        c->done = ran_any = true;
        pace->seconds += c->essential ? schedule->now(schedule->context) - now : 0;
        pace->cases += c->essential;
    }
    return QT_OUTCOME_DONE;
}

enum qt_outcome qt_run_schedule(const struct qt_schedule *schedule) {
    struct pace pace = {0};
    while (effort_left(schedule, 0, schedule->count) > 0) {
        for (int first = 0, end; first < schedule->count; first = end) {
            end = end_of_target(schedule, first);
            const enum qt_outcome outcome = effort_left(schedule, first, end) > 0
                                                ? run_slice(schedule, first, end, &pace)
                                                : QT_OUTCOME_DONE;
            if (outcome != QT_OUTCOME_DONE)
                return outcome;
        }
    }
    return QT_OUTCOME_DONE;
}
