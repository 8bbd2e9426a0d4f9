// Attention in the public interface.
#include "dispatch/library/objects.h"
#include "variants/attention/planning.h"
#include "variants/threads/team.h"

#include <strings.h>

static int cache_type_named(const char *name) {
    for (int type = 0; type < QT_CACHE_TYPE_COUNT; type++)
        if (!strcasecmp(name, qt_cache_formats[type].name))
            return type;
    return -1;
}

static qtune_status read_cache(const qtune_cache *given, int streams,
                               struct qt_attention_cache *cache) {
    if (!given->type || !given->data)
        return QTUNE_ERROR_ARGUMENT;
    const int type = cache_type_named(given->type);
    if (type < 0 || given->head_size % qt_cache_formats[type].block)
        return QTUNE_ERROR_FORMAT;
    *cache = (struct qt_attention_cache){.data = given->data,
                                         .type = type,
                                         .size = given->head_size,
                                         .heads = given->heads,
                                         .streams = streams,
                                         .cell_stride = given->cell_stride,
                                         .head_stride = given->head_stride,
                                         .stream_stride = given->stream_stride};
    return QTUNE_OK;
}

static qtune_status read_problem(const qtune_attention *a, struct qt_attention_problem *p) {
    *p = (struct qt_attention_problem){
        .n = a->n,
        .heads = a->heads,
        .streams = a->streams,
        .q = a->q,
        .q_token_stride = a->q_token_stride,
        .q_head_stride = a->q_head_stride,
        .q_stream_stride = a->q_stream_stride,
        .cells = a->cells,
        .columns = a->kv_rows ? a->columns : a->cells,
        .kv_rows = a->kv_rows,
        .kv_rows_stream_stride = (size_t)a->columns * sizeof *a->kv_rows,
        .mask = {a->mask, a->heads, a->streams, .token_stride = a->mask_token_stride,
                 .head_stride = a->mask_head_stride, .stream_stride = a->mask_stream_stride},
        .sinks = a->sinks,
        .scale = a->scale,
        .max_bias = a->max_bias,
        .softcap = a->softcap,
        .output = a->output,
    };
    const qtune_status status =
        read_cache(&a->k, a->streams, &p->k) ?: read_cache(&a->v, a->streams, &p->v);
    if (status)
        return status;
    const bool aligned =
        (a->q_token_stride | a->q_head_stride | a->q_stream_stride) % sizeof(float) == 0;
    return a->q && a->output && aligned && !qt_attention_flaw(p) ? QTUNE_OK : QTUNE_ERROR_ARGUMENT;
}

static qtune_status prepare(qtune_team *team, qtune_dispatcher *dispatcher,
                            const struct qt_attention_problem *problem) {
    const struct qt_shape shape = qt_attention_planned_shape(problem);
    const struct qt_plan *plan = qt_planner_plan(dispatcher->planner, &shape, team->threads, 0);
    if (!plan)
        return QTUNE_ERROR_MEMORY;
    team->variant = qt_plan_lookup(plan, false, problem->n, team->threads);
    if (!team->variant)
        return QTUNE_ERROR_FORMAT;
    return qt_attention_reserve(team->team.workspace, qt_attention_variant_of(team->variant),
                                problem, team->threads)
               ? QTUNE_OK
               : QTUNE_ERROR_MEMORY;
}

qtune_status qtune_attend(qtune_team *team, int thread, qtune_dispatcher *dispatcher,
                          const qtune_attention *attention) {
    if (!team || !dispatcher || !attention || thread < 0 || thread >= team->threads)
        return QTUNE_ERROR_ARGUMENT;
    struct qt_attention_problem problem;
    qtune_status status = read_problem(attention, &problem);
    if (status != QTUNE_OK || problem.n == 0)
        return status;

    struct qt_workspace *workspace = team->team.workspace;
    if (thread == 0)
        team->status = prepare(team, dispatcher, &problem);
    qt_barrier(workspace, team->threads);
    status = team->status;
    if (status == QTUNE_OK)
        qt_attention_run(qt_attention_variant_of(team->variant), &problem, workspace, thread,
                         team->threads);
    qt_barrier(workspace, team->threads);
    return status;
}
