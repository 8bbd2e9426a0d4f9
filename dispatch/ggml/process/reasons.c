#include "dispatch/ggml/process/reasons.h"

#define SEE_PLAN                                                                                   \
    "`qtune show --model FILE` gives the plan, which QTUNE_VARIANT and QTUNE_OFF override"

const struct qt_reason qt_reasons[QT_HANDOFF_COUNT] = {
    [QT_LEFT_FOR_VECDOT] = {QT_HANDOFF_VECDOT, "the plan leaves that batch size to ggml", SEE_PLAN},
    [QT_LEFT_TO_HOST] = {QT_HANDOFF_HOST, "the plan leaves them to ggml, or ggml repacked them",
                         SEE_PLAN},
    [QT_LEFT_ON_OTHER_BACKEND] = {"other_backend", "a GPU, BLAS or an RPC worker computes them",
                                  "qtune speeds up only the layers on the CPU; a worker needs a "
                                  "`qtune run` of its own"},
    [QT_LEFT_FOR_CALLBACK] = {"eval_callback", "no memory was left to follow an eval callback",
                              "free some memory"},
    [QT_LEFT_UNSUPPORTED] = {"unsupported", "qtune has no kernel for their types or parameters",
                             "`qtune inspect FILE` lists what it takes of a model"},
    [QT_LEFT_WITHOUT_MEMORY] = {"no_memory", "an allocation failed", "free some memory"},
};

json_t *qt_counts_json(const struct qt_operation_status *counts) {
    json_t *reasons = json_object();
    json_int_t handed_off = 0;
    for (int i = 0; i < QT_HANDOFF_COUNT; i++) {
        const json_int_t count = counts->handoffs[i];
        handed_off += count;
        if (count)
            json_object_set_new(reasons, qt_reasons[i].name, json_integer(count));
    }
    return json_pack("{sI sI so}", "taken", (json_int_t)counts->taken, "handed_off", handed_off,
                     "handoffs", reasons);
}

bool qt_has_taken_nodes(const struct qt_status *status, struct qt_error *why) {
    int64_t left[QT_HANDOFF_COUNT] = {0};
    int commonest = 0;
    for (int operation = 0; operation < QT_MAX_OPERATIONS; operation++) {
        if (status->operations[operation].taken)
            return true;
        for (int i = 0; i < QT_HANDOFF_COUNT; i++)
            if ((left[i] += status->operations[operation].handoffs[i]) > left[commonest])
                commonest = i;
    }
    if (!status->graphs && *status->probe_fault)
        return qt_fail(why, QT_PROBE_FAULT, status->probe_fault);
    if (!status->graphs)
        return qt_fail(why, QT_NO_GRAPH);
    if (!left[commonest])
        return qt_fail(why, "no graph had a weight that qtune takes; `qtune inspect FILE` lists "
                            "what it takes of a model");
    return qt_fail(why, "every node was left to ggml, most because %s; %s",
                   qt_reasons[commonest].phrase, qt_reasons[commonest].advice);
}
