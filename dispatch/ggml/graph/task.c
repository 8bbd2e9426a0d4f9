#include "dispatch/ggml/graph/task.h"

#include "dispatch/ggml/graph/check.h"
#include "dispatch/ggml/graph/weights.h"
#include "variants/threads/seating.h"

#include <time.h>

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// The task itself, and then those that it has absorbed.
struct group {
    struct qt_task *at[1 + QT_MAX_PARTS];
    int count;
};

static struct group group_of(struct qt_task *task) {
    struct group group = {{task}, 1};
    for (int i = 0; i < QT_MAX_PARTS; i++)
        if (task->parts[i] && task->parts[i]->absorbed_by == task)
            group.at[group.count++] = task->parts[i];
    return group;
}

static void compute(struct qt_task *task, int ith, int nth) {
    const bool times = task->run->is_timed && ith == 0;
    const int64_t start = times ? nanoseconds() : 0;
    (task->compute_with_parts ?: task->node.adapter->compute)(task, ith, nth);
    if (times)
        task->nanoseconds = nanoseconds() - start;
}

static void compute_and_check(const struct group *group, int ith, int nth) {
    struct qt_task *task = group->at[0];
    struct qt_samples samples[QT_COUNT(group->at)];
    for (int i = 0; ith == 0 && i < group->count; i++)
        qt_choose_samples(group->at[i], &samples[i]);
    if (task->node.adapter->may_overwrite_input)
        qt_barrier(task->run->team.workspace, nth);
    compute(task, ith, nth);
    qt_barrier(task->run->team.workspace, nth);
    for (int i = 0; ith == 0 && i < group->count; i++)
        qt_check_task(group->at[i], &samples[i]);
}

void qt_run_task(struct ggml_tensor *node, int ith, int nth, void *userdata) {
    (void)node;
    struct qt_task *task = userdata;
    struct qt_graph_run *run = task->run;
    if (ith == 0 && run->threads_seen != nth)
        run->threads_seen = nth;
    nth = QT_MIN(nth, run->threads);
    if (ith >= nth)
        return;
    ith = qt_take_seat(run->team.workspace, qt_current_node, ith, nth);
    const struct group group = group_of(task);
    for (int i = 0; i < group.count; i++)
        if (group.at[i]->awaits_packing)
            qt_pack_for_task(group.at[i], ith, nth);
    if (run->check_samples)
        compute_and_check(&group, ith, nth);
    else
        compute(task, ith, nth);
    for (int i = 0; ith == 0 && i < group.count; i++)
        group.at[i]->ran = true;
}
