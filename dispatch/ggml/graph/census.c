#include "dispatch/ggml/graph/census.h"

#include "dispatch/ggml/process/status.h"

// Plans last as long as the process, and a model has a few dozen. Any beyond these go uncounted.
enum { SLOT_BITS = 10, SLOTS = 1 << SLOT_BITS, PROBES = 16 };

static const struct qt_plan *_Atomic seen[SLOTS];

static bool is_new(const struct qt_plan *plan) {
    const size_t first = (uintptr_t)plan * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
    for (size_t i = first; i < first + PROBES; i++) {
        const struct qt_plan *known = seen[i % SLOTS];
        if (!known && atomic_compare_exchange_strong(&seen[i % SLOTS], &known, plan))
            return true;
        if (known == plan)
            break;
    }
    return false;
}

void qt_count_plan(const struct qt_task *task) {
    const struct qt_plan *plan = task->weight ? task->weight->tensor.plan : NULL;
    if (!plan || !is_new(plan))
        return;
    const struct qt_choice choice = qt_plan_explain(plan, true, 1, task->run->threads_seen, NULL);
    struct qt_status *status = qt_own_status();
    status->shapes[choice.basis]++;
    status->stale_shapes += choice.stale;
}

void qt_forget_plans(void) {
    struct qt_status *status = qt_own_status();
    for (size_t i = 0; i < SLOTS; i++)
        seen[i] = NULL;
    for (size_t i = 0; i < QT_COUNT(status->shapes); i++)
        status->shapes[i] = 0;
    status->stale_shapes = 0;
}
