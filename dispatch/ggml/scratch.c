#include "dispatch/ggml/scratch.h"

#include "dispatch/ggml/stats.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct qt_graph_scratch *idle;

static bool allocated(bool succeeded) {
    if (!succeeded)
        qt_count_failed_allocation("scratch");
    return succeeded;
}

static struct qt_graph_scratch *take_idle(void) {
    pthread_mutex_lock(&lock);
    struct qt_graph_scratch *scratch = idle;
    if (scratch)
        idle = scratch->next;
    pthread_mutex_unlock(&lock);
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
    pthread_mutex_lock(&lock);
    scratch->next = idle;
    idle = scratch;
    pthread_mutex_unlock(&lock);
}

void qt_graph_scratch_trim(void) {
    for (struct qt_graph_scratch *scratch; (scratch = take_idle());) {
        if (scratch->crew.team.workspace)
            qt_workspace_free(scratch->crew.team.workspace);
        free(scratch->crew.lists);
        free(scratch->tasks);
        free(scratch);
    }
}

bool qt_graph_scratch_hold_tasks(struct qt_graph_scratch *scratch, int count) {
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

static bool reserve_lists(struct qt_graph_scratch *scratch, const struct qt_node *node) {
    struct qt_crew *crew = &scratch->crew;
    const size_t each = QT_MAX(crew->list_bytes, qt_list_bytes(node));
    const size_t bytes = each * (size_t)crew->threads;
    if (bytes > scratch->lists_capacity) {
        char *lists = aligned_alloc(QT_LINE, bytes);
        if (!lists)
            return false;
        free(crew->lists);
        crew->lists = lists;
        scratch->lists_capacity = bytes;
    }
    crew->list_bytes = each;
    return true;
}

bool qt_graph_scratch_reserve(struct qt_graph_scratch *scratch, const struct qt_task *task) {
    struct qt_team *team = &scratch->crew.team;
    const struct qt_shape *shape = &task->node.shape;
    if (!team->workspace)
        team->workspace = qt_workspace_new();
    return allocated(team->workspace && reserve_lists(scratch, &task->node) &&
                     qt_workspace_reserve(team->workspace, task->variant, shape->format, shape->k,
                                          scratch->crew.threads));
}
