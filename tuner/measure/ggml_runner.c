// Runs a product in ggml as llama.cpp would: many nodes to a graph, on threads that stay up.
#include "tuner/measure/runner.h"

#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/operands.h"

#include <stdlib.h>
#include <string.h>

// GGUF fixes the type ids.
enum { GGML_F32 = 0, GGML_I32 = 26, GGML_USAGE_WEIGHTS = 1 };
enum { LOAD_TIME_BATCH = 512, WAKE_ATTEMPTS = 3 };
static const double AWAKE_SECONDS = 300e-6;

// Tensors and the buffer that holds them.
struct store {
    void *context, *buffer;
};

// Copies of the subject, held in one way.
struct pool {
    bool decided;
    struct store store; // empty where llama.cpp would not repack
    void **copies;
    int count, next;
    const char *name;
};

static struct runner {
    struct qt_backends *backends;
    struct qt_ggml_calls call;
    struct qt_operands operands;
    struct pool plain, repacked;
    struct store columns;
    void *x, *y, *ids, *spare;
    int n;
    bool blas_started;
} runner;

static void *new_context(int tensors, bool with_graph) {
    const size_t bytes =
        tensors * runner.call.tensor_overhead() + with_graph * runner.call.graph_overhead();
    return qt_need(runner.call.init((struct qt_ggml_arena){bytes, NULL, true}));
}

static void allocate(struct store *store, void *buffer_type) {
    store->buffer =
        qt_need(runner.call.backend_alloc_ctx_tensors_from_buft(store->context, buffer_type));
}

static void release(struct store *store) {
    if (store->context) {
        runner.call.backend_buffer_free(store->buffer);
        runner.call.free(store->context);
    }
    *store = (struct store){0};
}

static void release_pool(struct pool *pool) {
    release(&pool->store);
    free(pool->copies);
    *pool = (struct pool){0};
}

static void *new_ids(void *context, int n) {
    return runner.call.new_tensor_3d(context, GGML_I32, runner.operands.subject.matrices, n, 1);
}

static bool has_experts(void) {
    return runner.operands.subject.group->experts > 0;
}

static void *new_x(void *context, int n) {
    return runner.call.new_tensor_3d(context, GGML_F32, runner.operands.k, has_experts() ? 1 : n,
                                     has_experts() ? n : 1);
}

static void *new_product(void *context, void *weights, void *x, void *ids) {
    return has_experts() ? runner.call.mul_mat_id(context, weights, x, ids)
                         : runner.call.mul_mat(context, weights, x);
}

static bool would_run(void *backend, void *weights, int n) {
    void *context = new_context(3, false);
    const bool supported = runner.call.backend_supports_op(
        backend, new_product(context, weights, new_x(context, n), new_ids(context, n)));
    runner.call.free(context);
    return supported;
}

static size_t weight_bytes(void) {
    return qt_row_bytes(runner.operands.format, runner.operands.all_rows * runner.operands.k);
}

static void allocate_pool(struct pool *pool, void *buffer_type, int count) {
    const struct qt_operands *operands = &runner.operands;
    const int type = qt_ggml_type(&runner.backends->ggml, operands->format);
    release_pool(pool);
    pool->count = count;
    pool->copies = qt_need(calloc(count, sizeof *pool->copies));
    pool->store.context = new_context(count, false);
    for (int i = 0; i < count; i++)
        pool->copies[i] =
            runner.call.new_tensor_3d(pool->store.context, type, operands->k,
                                      operands->subject.rows, operands->subject.matrices);
    allocate(&pool->store, buffer_type);
    runner.call.backend_buffer_set_usage(pool->store.buffer, GGML_USAGE_WEIGHTS);
    pool->name = runner.call.backend_buft_name(buffer_type);
}

static void fill_pool(struct pool *pool, void *buffer_type) {
    allocate_pool(pool, buffer_type, qt_copy_count(&runner.operands.subject, weight_bytes()));
    for (int i = 0; i < pool->count; i++)
        runner.call.backend_tensor_set(pool->copies[i], runner.operands.weights, 0, weight_bytes());
}

// ik_llama.cpp repacks within the same bytes, and gives the tensor another type.
static void repack_in_place(struct pool *pool) {
    const struct qt_operands *operands = &runner.operands;
    fill_pool(pool, runner.call.backend_cpu_buffer_type());
    pool->name = "repacked";
    void *first = pool->copies[0];
    runner.backends->repack_in_place(first);
    int type; // a tensor's first field
    memcpy(&type, first, sizeof type);
    if (type == qt_ggml_type(&runner.backends->ggml, operands->format)) {
        release_pool(pool);
        return;
    }
    for (int i = 1; i < pool->count; i++) {
        memcpy(runner.call.get_data(pool->copies[i]), runner.call.get_data(first), weight_bytes());
        memcpy(pool->copies[i], &type, sizeof type);
    }
}

// llama.cpp gives a weight to the first extra buffer type that can multiply it by a large batch.
static void repack(struct pool *pool) {
    if (runner.backends->repack_in_place)
        repack_in_place(pool);
    for (void **type = runner.backends->extra_buffer_types; type && *type; type++) {
        allocate_pool(pool, *type, 1);
        if (would_run(runner.backends->cpu, pool->copies[0], LOAD_TIME_BATCH)) {
            fill_pool(pool, *type);
            break;
        }
        release_pool(pool);
    }
    pool->decided = true;
}

static void prepare_columns(void) {
    const struct qt_operands *operands = &runner.operands;
    const int n = runner.n = operands->n, experts = operands->subject.matrices;
    release(&runner.columns);
    void *context = runner.columns.context = new_context(4, false);
    runner.x = new_x(context, n);
    runner.y = runner.call.new_tensor_3d(context, GGML_F32, operands->all_rows, n, 1);
    runner.ids = new_ids(context, n);
    runner.spare = runner.call.new_tensor_3d(context, GGML_F32, 1, 1, 1);
    allocate(&runner.columns, runner.call.backend_cpu_buffer_type());
    memcpy(runner.call.get_data(runner.x), operands->x, runner.call.nbytes(runner.x));
    memset(runner.call.get_data(runner.spare), 0, sizeof(float));
    int32_t *ids = runner.call.get_data(runner.ids);
    for (int i = 0; i < n * experts; i++)
        ids[i] = i % experts;
}

static void *placed_over(void *tensor, const void *other) {
    runner.call.backend_tensor_alloc(runner.columns.buffer, tensor, runner.call.get_data(other));
    return tensor;
}

// Inside a model's graph, a product finds its threads running.
static void wake_threads(void) {
    void *context = new_context(1, true);
    void *graph = runner.call.new_graph(context);
    void *sum = runner.call.add(context, runner.spare, runner.spare);
    runner.call.build_forward_expand(graph, placed_over(sum, runner.spare));
    for (int i = 0; i < WAKE_ATTEMPTS; i++) {
        const double start = qt_now();
        runner.call.backend_graph_compute(runner.backends->cpu, graph);
        if (qt_now() - start < AWAKE_SECONDS)
            break;
    }
    runner.call.free(context);
}

static void time_series(void *backend, struct pool *pool, int repeats, struct qt_reply *reply) {
    void *context = new_context(2 * repeats, true);
    void *graph = runner.call.new_graph(context);
    for (int i = 0; i < repeats; i++) {
        // Products of one and the same tensor may be fused, and quantize it only once.
        void *x = placed_over(new_x(context, runner.n), runner.x);
        void *product = new_product(context, pool->copies[pool->next], x, runner.ids);
        runner.call.build_forward_expand(graph, placed_over(product, runner.y));
        pool->next = (pool->next + 1) % pool->count;
    }
    if (backend == runner.backends->cpu) {
        wake_threads();
    } else if (!runner.blas_started) {
        runner.call.backend_graph_compute(backend, graph); // loads its kernels, starts its threads
        runner.blas_started = true;
    }
    const struct qt_lap start = qt_lap_start();
    const int status = runner.call.backend_graph_compute(backend, graph);
    reply->lap = qt_lap_since(start);
    if (status != 0)
        qt_reply_problem(reply, QT_VERDICT_ERROR, "ggml's computation ended with status %d",
                         status);
    runner.call.free(context);
}

static void run_checked(void *backend, struct pool *pool, struct qt_reply *reply) {
    void *y = runner.call.get_data(runner.y);
    qt_operands_spoil(&runner.operands);
    memcpy(y, runner.operands.y, runner.call.nbytes(runner.y));
    time_series(backend, pool, 1, reply);
    memcpy(runner.operands.y, y, runner.call.nbytes(runner.y));
    if (reply->verdict == QT_VERDICT_TIMED)
        qt_check_roughly(&runner.operands, reply);
}

void qt_answer_in_ggml(struct qt_backends *backends, const struct qt_request *request,
                       struct qt_reply *reply) {
    runner.backends = backends;
    runner.call = backends->call;
    if (!qt_operands_hold(&runner.operands, &request->trial.subject)) {
        release_pool(&runner.plain);
        release_pool(&runner.repacked);
        release(&runner.columns);
        runner.n = 0;
    }
    if (!qt_operands_prepare(&runner.operands, &request->trial, reply))
        return;
    qt_backends_set_threads(backends, request->trial.threads);
    if (runner.n != request->trial.n)
        prepare_columns();

    const bool as_host = request->candidate.kind == QT_KIND_HOST;
    if (as_host && !runner.repacked.decided)
        repack(&runner.repacked);
    struct pool *pool = as_host && runner.repacked.count ? &runner.repacked : &runner.plain;
    if (!pool->count)
        fill_pool(pool, runner.call.backend_cpu_buffer_type());
    void *backend = backends->cpu;
    if (as_host && pool == &runner.plain) {
        // The scheduler asks BLAS before the CPU, for weights that BLAS can read.
        if (!backends->blas || !would_run(backends->blas, pool->copies[0], runner.n)) {
            reply->verdict = QT_VERDICT_AS_PLAIN;
            return;
        }
        backend = backends->blas;
    }
    snprintf(reply->path, sizeof reply->path, "%s", backend == backends->cpu ? pool->name : "BLAS");
    if (request->repeats)
        time_series(backend, pool, request->repeats, reply);
    else
        run_checked(backend, pool, reply);
}
