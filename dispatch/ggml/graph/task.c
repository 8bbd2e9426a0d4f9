#include "dispatch/ggml/graph/task.h"

#include "dispatch/ggml/graph/check.h"
#include "variants/threads/seating.h"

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
    if (task->awaits_packing)
        qt_weight_pack(task->weight, &run->team, ith, nth);
    task->node.adapter->compute(task, ith, nth);
    if (run->check_samples) {
        qt_barrier(run->team.workspace, nth);
        if (ith == 0)
            qt_check_task(task);
    }
    if (ith == 0)
        task->ran = true;
}
