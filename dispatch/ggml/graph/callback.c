#include "dispatch/ggml/graph/callback.h"

#include "dispatch/ggml/graph/graph.h"
#include "dispatch/ggml/graph/swapping.h"

static void swap_out_finished(struct qt_swap *swap) {
    for (; swap->finished < swap->count; swap->finished++) {
        struct qt_task *task = &swap->scratch->tasks[swap->finished];
        if (task->swapped && !task->ran)
            return;
        qt_swap_out(task);
    }
}

bool qt_call_back(struct ggml_tensor *node, bool ask, void *userdata) {
    const struct qt_callback *callback = userdata;
    struct qt_swap *swap = qt_current_swap();
    if (!swap)
        return callback->function(node, ask, callback->userdata);

    swap_out_finished(swap);
    struct qt_task *shown[1 + QT_COUNT(node->src)];
    size_t count = 0;
    for (size_t i = 0; i < QT_COUNT(shown); i++)
        if ((shown[count] = qt_task_of(swap->host, i ? node->src[i - 1] : node)))
            qt_swap_out(shown[count++]);
    const bool result = callback->function(node, ask, callback->userdata);
    while (count && !swap->is_abandoned)
        qt_swap_in(swap->host, shown[--count]);
    return result;
}
