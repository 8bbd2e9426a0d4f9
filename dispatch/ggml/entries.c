// The functions that stand in for ggml's. Each calls the real one with the same arguments.
#include "dispatch/ggml/entry.h"
#include "dispatch/ggml/graph/callback.h"
#include "dispatch/ggml/graph/census.h"
#include "dispatch/ggml/graph/placement.h"
#include "dispatch/ggml/graph/readers.h"
#include "dispatch/ggml/graph/repacking.h"
#include "dispatch/ggml/graph/weights.h"
#include "dispatch/ggml/graph/worker.h"
#include "dispatch/ggml/host/devices.h"
#include "dispatch/ggml/host/names.h"

#include <string.h>

QT_GGML_INTERPOSED(EXPORT)

int ENTRY(backend_sched_graph_compute_async)(struct ggml_backend_sched *sched,
                                             struct ggml_cgraph *graph) {
    FIND_HOST(backend_sched_graph_compute_async, GGML_STATUS_FAILED);
    // The CPU backend has finished when this returns; only other backends go on.
    SCOPED_SWAP swap = {0};
    if (serves(&caller))
        qt_swap_to_compute(&swap, host, qt_backends_of(host, sched), graph);
    return host->ggml.backend_sched_graph_compute_async(sched, graph);
}

int ENTRY(backend_sched_graph_compute)(struct ggml_backend_sched *sched,
                                       struct ggml_cgraph *graph) {
    FIND_HOST(backend_sched_graph_compute, GGML_STATUS_FAILED);
    SCOPED_SWAP swap = {0};
    if (serves(&caller))
        qt_swap_to_compute(&swap, host, qt_backends_of(host, sched), graph);
    return host->ggml.backend_sched_graph_compute(sched, graph);
}

static void swap_for_backend(struct qt_swap *swap, const struct qt_caller *caller,
                             struct ggml_backend *backend, struct ggml_cgraph *graph) {
    struct qt_backends backends = qt_backend_alone(caller->host, backend);
    backends.shows_every_read = caller->is_rpc; // a worker's buffers are its own
    if (caller->is_rpc)
        qt_mark_worker_buffers(caller->host, backends, graph);
    qt_swap_to_compute(swap, caller->host, backends, graph);
}

int ENTRY(backend_graph_compute)(struct ggml_backend *backend, struct ggml_cgraph *graph) {
    FIND_HOST(backend_graph_compute, GGML_STATUS_FAILED);
    SCOPED_SWAP swap = {0};
    if (serves(&caller))
        swap_for_backend(&swap, &caller, backend, graph);
    return host->ggml.backend_graph_compute(backend, graph);
}

// Schedulers and backends made of others also compute here, with graphs that the hook has seen.
int ENTRY(backend_graph_compute_async)(struct ggml_backend *backend, struct ggml_cgraph *graph) {
    FIND_HOST(backend_graph_compute_async, GGML_STATUS_FAILED);
    SCOPED_SWAP swap = {0};
    if (caller.is_rpc && serves(&caller))
        swap_for_backend(&swap, &caller, backend, graph);
    return host->ggml.backend_graph_compute_async(backend, graph);
}

bool ENTRY(backend_sched_alloc_graph)(struct ggml_backend_sched *sched, struct ggml_cgraph *graph) {
    FIND_HOST(backend_sched_alloc_graph, false);
    SCOPED_SWAP swap = {0};
    if (serves(&caller))
        qt_swap_to_allocate(&swap, host, qt_backends_of(host, sched), graph);
    return host->ggml.backend_sched_alloc_graph(sched, graph);
}

// llama.cpp reserves for its largest graph as it makes a context, and computes nothing then.
bool ENTRY(backend_sched_reserve)(struct ggml_backend_sched *sched, struct ggml_cgraph *graph) {
    FIND_HOST(backend_sched_reserve, false);
    const bool reserved = host->ggml.backend_sched_reserve(sched, graph);
    SCOPED_SWAP swap = {0};
    if (reserved && serves(&caller))
        qt_pack_for_graph(&swap, host, qt_backends_of(host, sched), graph);
    return reserved;
}

void ENTRY(backend_sched_set_eval_callback)(struct ggml_backend_sched *sched,
                                            ggml_eval_callback *callback, void *userdata) {
    FIND_HOST(backend_sched_set_eval_callback, );
    struct qt_callback *kept = qt_note_callback(sched, (struct qt_callback){callback, userdata});
    host->ggml.backend_sched_set_eval_callback(sched, kept ? qt_call_back : callback,
                                               kept ? kept : userdata);
}

void ENTRY(backend_sched_free)(struct ggml_backend_sched *sched) {
    FIND_HOST(backend_sched_free, );
    qt_note_callback(sched, (struct qt_callback){0});
    host->ggml.backend_sched_free(sched);
}

struct ggml_backend_buffer_type *
ENTRY(backend_dev_buffer_type)(struct ggml_backend_device *device) {
    FIND_HOST(backend_dev_buffer_type, NULL);
    qt_note_device(device);
    return host->ggml.backend_dev_buffer_type(device);
}

bool ENTRY(backend_dev_supports_op)(struct ggml_backend_device *device,
                                    const struct ggml_tensor *op) {
    FIND_HOST(backend_dev_supports_op, false);
    return host->ggml.backend_dev_supports_op(device, op) &&
           !(serves(&caller) && qt_refuses_repacking(&caller, device, op));
}

struct ggml_backend_buffer *
ENTRY(backend_alloc_ctx_tensors_from_buft)(struct ggml_context *context,
                                           struct ggml_backend_buffer_type *type) {
    FIND_HOST(backend_alloc_ctx_tensors_from_buft, NULL);
    struct ggml_backend_buffer *placed =
        serves(&caller) ? qt_place_weights(host, context, type) : NULL;
    return placed ? placed : host->ggml.backend_alloc_ctx_tensors_from_buft(context, type);
}

void ENTRY(backend_buffer_set_usage)(struct ggml_backend_buffer *buffer, int usage) {
    FIND_HOST(backend_buffer_set_usage, );
    host->ggml.backend_buffer_set_usage(buffer, usage);
    if (usage == GGML_USAGE_WEIGHTS && serves(&caller))
        qt_note_weight_buffer(host, buffer);
}

static void set_cpu_threads(struct ggml_backend *backend, int threads) {
    FIND_HOST(backend_get_device, );
    qt_note_threads(backend, threads);
    qt_host_thread_setter(host, host->ggml.backend_get_device(backend))(backend, threads);
}

void *ENTRY(backend_reg_get_proc_address)(struct ggml_backend_reg *reg, const char *name) {
    FIND_HOST(backend_reg_get_proc_address, NULL);
    void *function = host->ggml.backend_reg_get_proc_address(reg, name);
    const bool sets_cpu_threads = function && !strcmp(name, "ggml_backend_set_n_threads") &&
                                  serves(&caller) &&
                                  qt_is_named(host->ggml.backend_reg_name(reg), "CPU");
    return sets_cpu_threads ? (void *)set_cpu_threads : function;
}

// Packs are dropped before the real call: afterwards the addresses may be another thread's.

static void forget_buffer(struct qt_host *host, struct ggml_backend_buffer *buffer) {
    if (!buffer || qt_weights_none() || !qt_host_usable(host))
        return;
    // A buffer made of several does not say which, and may free them unseen.
    const struct qt_ggml *ggml = &host->ggml;
    const bool has_parts = ggml->backend_buffer_is_multi_buffer &&
                           ggml->backend_buffer_is_multi_buffer(buffer) &&
                           ggml->backend_buffer_get_usage(buffer) == GGML_USAGE_WEIGHTS;
    qt_weights_forget(has_parts ? NULL : buffer, NULL, SIZE_MAX);
    qt_count_packs();
    if (qt_weights_none()) {
        qt_graph_scratch_trim();
        qt_forget_plans();
    }
}

static void forget_tensor(struct qt_host *host, const struct ggml_tensor *tensor) {
    if (!tensor || qt_weights_none() || !qt_host_usable(host))
        return;
    const struct ggml_backend_buffer *buffer = qt_weight_buffer(host, tensor);
    if (!buffer)
        return;
    qt_abandon_graph_of_callback();
    qt_weights_forget(buffer, tensor->data, qt_extent(host, tensor));
}

void ENTRY(backend_buffer_free)(struct ggml_backend_buffer *buffer) {
    FIND_HOST(backend_buffer_free, );
    qt_weights_end_buffer(buffer);
    forget_buffer(host, buffer);
    host->ggml.backend_buffer_free(buffer);
}

void ENTRY(backend_buffer_clear)(struct ggml_backend_buffer *buffer, uint8_t value) {
    FIND_HOST(backend_buffer_clear, );
    forget_buffer(host, buffer);
    host->ggml.backend_buffer_clear(buffer, value);
}

void ENTRY(backend_tensor_get)(const struct ggml_tensor *tensor, void *data, size_t offset,
                               size_t size) {
    FIND_HOST(backend_tensor_get, );
    qt_restore_for_reading(host, tensor, offset, size);
    host->ggml.backend_tensor_get(tensor, data, offset, size);
}

void ENTRY(backend_tensor_get_2d)(const struct ggml_tensor *tensor, void *data, size_t offset,
                                  size_t size, size_t rows, size_t stride, size_t data_stride) {
    FIND_HOST(backend_tensor_get_2d, );
    qt_restore_for_reading(host, tensor, offset, rows * stride + size);
    host->ggml.backend_tensor_get_2d(tensor, data, offset, size, rows, stride, data_stride);
}

void ENTRY(backend_tensor_set)(struct ggml_tensor *tensor, const void *data, size_t offset,
                               size_t size) {
    FIND_HOST(backend_tensor_set, );
    forget_tensor(host, tensor);
    host->ggml.backend_tensor_set(tensor, data, offset, size);
}

void ENTRY(backend_tensor_set_async)(struct ggml_backend *backend, struct ggml_tensor *tensor,
                                     const void *data, size_t offset, size_t size) {
    FIND_HOST(backend_tensor_set_async, );
    forget_tensor(host, tensor);
    host->ggml.backend_tensor_set_async(backend, tensor, data, offset, size);
}

void ENTRY(backend_tensor_memset)(struct ggml_tensor *tensor, uint8_t value, size_t offset,
                                  size_t size) {
    FIND_HOST(backend_tensor_memset, );
    forget_tensor(host, tensor);
    host->ggml.backend_tensor_memset(tensor, value, offset, size);
}

void ENTRY(backend_tensor_copy)(const struct ggml_tensor *from, struct ggml_tensor *to) {
    FIND_HOST(backend_tensor_copy, );
    forget_tensor(host, to);
    host->ggml.backend_tensor_copy(from, to);
}

bool ENTRY(backend_buffer_copy_tensor)(const struct ggml_tensor *from, struct ggml_tensor *to) {
    FIND_HOST(backend_buffer_copy_tensor, false);
    if (qt_weights_may_be_erased())
        qt_restore_for_reading(host, from, 0, host->ggml.nbytes(from));
    forget_tensor(host, to);
    return host->ggml.backend_buffer_copy_tensor(from, to);
}

void ENTRY(backend_tensor_copy_async)(struct ggml_backend *source, struct ggml_backend *target,
                                      const struct ggml_tensor *from, struct ggml_tensor *to) {
    FIND_HOST(backend_tensor_copy_async, );
    forget_tensor(host, to);
    host->ggml.backend_tensor_copy_async(source, target, from, to);
}

void ENTRY(backend_tensor_set_2d)(struct ggml_tensor *tensor, const void *data, size_t offset,
                                  size_t size, size_t rows, size_t stride, size_t data_stride) {
    FIND_HOST(backend_tensor_set_2d, );
    forget_tensor(host, tensor);
    host->ggml.backend_tensor_set_2d(tensor, data, offset, size, rows, stride, data_stride);
}

void ENTRY(backend_tensor_set_2d_async)(struct ggml_backend *backend, struct ggml_tensor *tensor,
                                        const void *data, size_t offset, size_t size, size_t rows,
                                        size_t stride, size_t data_stride) {
    FIND_HOST(backend_tensor_set_2d_async, );
    forget_tensor(host, tensor);
    host->ggml.backend_tensor_set_2d_async(backend, tensor, data, offset, size, rows, stride,
                                           data_stride);
}

void ENTRY(backend_tensor_set_n)(struct ggml_tensor *const *tensors, const void *data,
                                 const size_t *offsets, const size_t *sizes,
                                 const size_t *data_offsets, size_t count) {
    FIND_HOST(backend_tensor_set_n, );
    for (size_t i = 0; i < count; i++)
        forget_tensor(host, tensors[i]);
    host->ggml.backend_tensor_set_n(tensors, data, offsets, sizes, data_offsets, count);
}

void ENTRY(backend_tensor_copy_n)(const struct ggml_tensor *const *from,
                                  struct ggml_tensor *const *to, size_t count) {
    FIND_HOST(backend_tensor_copy_n, );
    for (size_t i = 0; i < count; i++)
        forget_tensor(host, to[i]);
    host->ggml.backend_tensor_copy_n(from, to, count);
}
