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
    struct qt_task *all[1 + QT_COUNT(task->parts)] = {task};
    size_t count = 1;
    for (size_t i = 0; i < QT_COUNT(task->parts); i++)
        if (task->parts[i] && task->parts[i]->absorbed_by == task)
            all[count++] = task->parts[i];
    for (size_t i = 0; i < count; i++)
        if (all[i]->awaits_packing)
            qt_pack_for_task(all[i], ith, nth);
    const bool times = run->is_timed && ith == 0;
    const int64_t start = times ? nanoseconds() : 0;
    (task->compute_with_parts ?: task->node.adapter->compute)(task, ith, nth);
    if (times)
        task->nanoseconds = nanoseconds() - start;
    if (run->check_samples)
        qt_barrier(run->team.workspace, nth);
    for (size_t i = 0; ith == 0 && i < count; i++) {
        if (run->check_samples)
            qt_check_task(all[i]);
        all[i]->ran = true;
    }
}
