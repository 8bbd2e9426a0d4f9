// Runs a handoff in ggml as llama.cpp would: many nodes to a graph, on threads that stay up.
#include "dispatch/plan/workload.h"
#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/operands.h"
#include "tuner/operations/adapter.h"

#include <stdlib.h>
#include <string.h>

enum { WAKE_ATTEMPTS = 3 };
static const double AWAKE_SECONDS = 300e-6;

// Copies of the stored operand in one kind of buffer.
struct copies {
    bool decided;
    struct ggml_context *context; // NULL where llama.cpp would not repack
    struct ggml_backend_buffer *buffer;
    struct ggml_tensor **tensors;
    int count, next;
    const char *name;
};

static struct {
    struct qt_peer *peer;
    const struct qt_ggml *ggml;
    const struct qt_tuning_adapter *adapter;
    struct qt_trial_operands last;
    struct copies plain, repacked;
    bool blas_started;
} runner;

static struct qt_node_builder new_builder(int nodes) {
    const size_t tensors = (size_t)nodes * QT_MAX_TENSORS_PER_NODE;
    const size_t bytes = tensors * runner.ggml->tensor_overhead() +
                         runner.ggml->graph_overhead_custom(tensors, false);
    return (struct qt_node_builder){
        runner.peer, qt_need(runner.ggml->init((struct ggml_init_params){bytes, NULL, true}))};
}

static void release(struct copies *copies) {
    if (copies->context) {
        runner.ggml->backend_buffer_free(copies->buffer);
        runner.ggml->free(copies->context);
    }
    free((void *)copies->tensors);
    *copies = (struct copies){0};
}

static bool would_run(struct ggml_backend *backend, struct ggml_tensor *stored, int n) {
    const struct qt_node_builder builder = new_builder(1);
    struct qt_operands operands = runner.last.operands;
    operands.n = n;
    const bool supported = runner.ggml->backend_supports_op(
        backend, runner.adapter->new_node(&builder, stored, &operands));
    runner.ggml->free(builder.context);
    return supported;
}

static size_t stored_bytes(void) {
    const struct qt_shape *shape = &runner.last.trial.shape;
    return shape->operation->stored_bytes(shape, QT_HOLD_NATIVE);
}

static void allocate(struct copies *copies, struct ggml_backend_buffer_type *type, int count) {
    const struct qt_node_builder builder = new_builder(QT_DIV_UP(count, QT_MAX_TENSORS_PER_NODE));
    release(copies);
    copies->count = count;
    copies->context = builder.context;
    copies->tensors = qt_need(calloc(count, sizeof(struct ggml_tensor *)));
    for (int i = 0; i < count; i++)
        copies->tensors[i] = runner.adapter->new_stored(&builder, &runner.last.trial.shape);
    copies->buffer =
        qt_need(runner.ggml->backend_alloc_ctx_tensors_from_buft(builder.context, type));
    runner.ggml->backend_buffer_set_usage(copies->buffer, GGML_USAGE_WEIGHTS);
    copies->name = runner.ggml->backend_buft_name(type);
}

static void fill(struct copies *copies, struct ggml_backend_buffer_type *type) {
    allocate(copies, type, qt_copy_count(&runner.last.trial, stored_bytes()));
    // Repacking is slow. That of this buffer type keeps the size, and all of it lies in the data.
    const int converted = strcmp(copies->name, "CPU_REPACK") != 0 ? copies->count : 1;
    for (int i = 0; i < converted; i++)
        runner.ggml->backend_tensor_set(copies->tensors[i], runner.last.operands.stored, 0,
                                        stored_bytes());
    for (int i = converted; i < copies->count; i++)
        memcpy(runner.ggml->get_data(copies->tensors[i]), runner.ggml->get_data(copies->tensors[0]),
               stored_bytes());
    copies->next = 1 % copies->count;
}

// ik_llama.cpp repacks within the same bytes, and gives the tensor another type. That is the first
// field of a tensor in every fork.
static void repack_in_place(struct copies *copies) {
    fill(copies, runner.ggml->backend_cpu_buffer_type());
    copies->name = "repacked";
    struct ggml_tensor *first = copies->tensors[0];
    const int plain_type = first->type;
    runner.peer->repack_in_place(first);
    if (first->type == plain_type)
        release(copies);
    for (int i = 1; i < copies->count; i++) {
        memcpy(runner.ggml->get_data(copies->tensors[i]), runner.ggml->get_data(first),
               stored_bytes());
        copies->tensors[i]->type = first->type;
    }
}

// llama.cpp gives a weight to the first extra buffer type that can multiply it by a large batch.
static void repack(struct copies *copies) {
    if (runner.peer->repack_in_place)
        repack_in_place(copies);
    for (struct ggml_backend_buffer_type **type = runner.peer->extra_buffer_types; type && *type;
         type++) {
        allocate(copies, *type, 1);
        if (would_run(runner.peer->cpu, copies->tensors[0], QT_PROMPT_TOKENS)) {
            fill(copies, *type);
            break;
        }
        release(copies);
    }
    copies->decided = true;
}

// Inside a model's graph, a node finds its threads running.
static void wake_threads(void) {
    static float zero;
    const struct qt_node_builder builder = new_builder(1);
    struct ggml_cgraph *graph =
        runner.ggml->new_graph_custom(builder.context, QT_MAX_TENSORS_PER_NODE, false);
    struct ggml_tensor *x = qt_place(
        &builder, runner.ggml->new_tensor_4d(builder.context, GGUF_F32, 1, 1, 1, 1), &zero);
    runner.ggml->build_forward_expand(
        graph, qt_place(&builder, runner.ggml->add(builder.context, x, x), &zero));
    for (int i = 0; i < WAKE_ATTEMPTS; i++) {
        const double start = qt_now();
        runner.ggml->backend_graph_compute(runner.peer->cpu, graph);
        if (qt_now() - start < AWAKE_SECONDS)
            break;
    }
    runner.ggml->free(builder.context);
}

static void time_series(struct ggml_backend *backend, struct copies *copies, int repeats,
                        struct qt_reply *reply) {
    const struct qt_operands *operands = &runner.last.operands;
    const struct qt_node_builder builder = new_builder(repeats);
    struct ggml_cgraph *graph = runner.ggml->new_graph_custom(
        builder.context, (size_t)repeats * QT_MAX_TENSORS_PER_NODE, false);
    for (int i = 0; i < repeats; i++) {
        struct ggml_tensor *node =
            runner.adapter->new_node(&builder, copies->tensors[copies->next], operands);
        runner.ggml->build_forward_expand(graph, qt_place(&builder, node, operands->output));
        copies->next = (copies->next + 1) % copies->count;
    }
    if (backend == runner.peer->cpu) {
        wake_threads();
    } else if (!runner.blas_started) {
        runner.ggml->backend_graph_compute(backend, graph); // loads its kernels, starts its threads
        runner.blas_started = true;
    }
    const struct qt_lap start = qt_lap_start();
    const int status = runner.ggml->backend_graph_compute(backend, graph);
    reply->lap = qt_lap_since(start);
    if (status != 0)
        qt_reply_problem(reply, QT_VERDICT_ERROR, "ggml's computation ended with status %d",
                         status);
    runner.ggml->free(builder.context);
}

void qt_answer_in_ggml(struct qt_peer *peer, const struct qt_request *request,
                       struct qt_reply *reply) {
    const struct qt_trial *trial = &request->trial;
    runner.peer = peer;
    runner.ggml = &peer->ggml;
    runner.adapter = qt_tuning_adapter_of(trial->shape.operation);
    if (!qt_operands_serve(&runner.last, trial)) {
        release(&runner.plain);
        release(&runner.repacked);
    }
    if (!qt_operands_prepare(&runner.last, trial, reply))
        return;
    qt_peer_set_threads(peer, trial->threads);

    const bool as_host = request->subject.candidate->hold == QT_HOLD_HOST;
    if (as_host && !runner.repacked.decided)
        repack(&runner.repacked);
    struct copies *copies = as_host && runner.repacked.count ? &runner.repacked : &runner.plain;
    if (!copies->count)
        fill(copies, runner.ggml->backend_cpu_buffer_type());
    struct ggml_backend *backend = peer->cpu;
    if (as_host && copies == &runner.plain) {
        // The scheduler asks BLAS before the CPU, for weights that BLAS can read.
        if (!peer->blas || !would_run(peer->blas, copies->tensors[0], trial->n)) {
            reply->verdict = QT_VERDICT_AS_PLAIN;
            return;
        }
        backend = peer->blas;
    }
    snprintf(reply->path, sizeof reply->path, "%s",
             backend == peer->cpu ? copies->name : QT_BLAS_PATH);
    if (!request->repeats)
        qt_spoil_output(&runner.last.operands);
    time_series(backend, copies, QT_MAX(request->repeats, 1), reply);
    if (!request->repeats && reply->verdict == QT_VERDICT_TIMED)
        qt_check_roughly(&runner.last, reply);
}
