#include "dispatch/ggml/graph/scratch.h"

#include "dispatch/ggml/process/stats.h"
#include "dispatch/support/lock.h"
#include "variants/threads/seating.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct qt_graph_scratch *idle;

static bool allocated(bool succeeded) {
    if (!succeeded)
        qt_count_failed_allocation("scratch");
    return succeeded;
}

static struct qt_graph_scratch *take_idle(void) {
    qt_lock(&lock);
    struct qt_graph_scratch *scratch = idle;
    if (scratch)
        idle = scratch->next;
    qt_unlock(&lock);
    return scratch;
}

struct qt_graph_scratch *qt_graph_scratch_take(void) {
    struct qt_graph_scratch *scratch = take_idle();
    if (!scratch)
        scratch = calloc(1, sizeof *scratch);
    allocated(scratch);
    return scratch;
}

void qt_graph_scratch_return(struct qt_graph_scratch *scratch) {
    if (scratch->run.team.workspace)
        qt_unseat(scratch->run.team.workspace); // the next graph's threads may be elsewhere
    qt_lock(&lock);
    scratch->next = idle;
    idle = scratch;
    qt_unlock(&lock);
}

void qt_graph_scratch_trim(void) {
    for (struct qt_graph_scratch *scratch; (scratch = take_idle());) {
        if (scratch->run.team.workspace)
            qt_workspace_free(scratch->run.team.workspace);
        free(scratch->run.notes);
        free(scratch->tasks);
        free(scratch);
    }
}

bool qt_graph_scratch_reserve_tasks(struct qt_graph_scratch *scratch, int count) {
    if (count <= scratch->task_capacity)
        return true;
    const int capacity = 2 * count + 62;
    struct qt_task *tasks = realloc(scratch->tasks, (size_t)capacity * sizeof *tasks);
    if (!allocated(tasks))
        return false;
    scratch->tasks = tasks;
    scratch->task_capacity = capacity;
    return true;
}

static bool reserve_notes(struct qt_graph_scratch *scratch, size_t wanted) {
    struct qt_graph_run *run = &scratch->run;
    const size_t each = QT_MAX(run->note_bytes, wanted);
    const size_t bytes = each * (size_t)run->threads;
    if (bytes > scratch->notes_capacity) {
        char *notes = aligned_alloc(64, bytes);
        if (!notes)
            return false;
        free(run->notes);
        run->notes = notes;
        scratch->notes_capacity = bytes;
    }
    run->note_bytes = each;
    return true;
}

bool qt_graph_scratch_reserve(struct qt_graph_scratch *scratch, const struct qt_task *task) {
    const struct qt_node_adapter *adapter = task->node.adapter;
    struct qt_team *team = &scratch->run.team;
    if (!team->workspace)
        team->workspace = qt_workspace_new();
    return allocated(
        team->workspace &&
        (!adapter->note_bytes || reserve_notes(scratch, adapter->note_bytes(&task->node))) &&
        adapter->reserve(task));
}
