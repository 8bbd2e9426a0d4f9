// The part of ggml's public interface that qtune uses. No op, type or device-type number is here:
// the hook reads them from probe nodes, and checks the layout of a tensor in the same way.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ggml_backend;
struct ggml_backend_buffer;
struct ggml_backend_buffer_type;
struct ggml_backend_device;
struct ggml_backend_reg;
struct ggml_backend_sched;
struct ggml_cgraph;
struct ggml_context;

enum {
    GGML_OP_PARAMS = 16,
    GGML_N_TASKS_MAX = -1,
    GGML_STATUS_FAILED = -1,
    GGML_USAGE_ANY = 0,
    GGML_USAGE_WEIGHTS = 1,
    GGML_USAGE_COMPUTE = 2,
    GGML_FLAG_INPUT = 1,
    GGML_FLAG_COMPUTE = 16, // newer versions compute only such nodes; other flags expose a tensor
};

// Up to the last field that the hook reads.
struct ggml_tensor {
    int type;
    struct ggml_backend_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int op;
    int32_t op_params[GGML_OP_PARAMS];
    int32_t flags;
    struct ggml_tensor *src[10];
    struct ggml_tensor *view_src;
    size_t view_offs;
    void *data;
    char name[64];
};

// Up to the last field that the hook reads.
struct ggml_cplan {
    size_t work_size;
    uint8_t *work_data;
    int n_threads;
};

struct ggml_init_params {
    size_t mem_size;
    void *mem_buffer;
    bool no_alloc;
};

struct ggml_type_traits {
    const char *type_name;
    int64_t blck_size, blck_size_interleave;
    size_t type_size;
    bool is_quantized;
    void (*to_float)(const void *blocks, float *out, int64_t count);
};

typedef void ggml_custom_op(struct ggml_tensor *node, int ith, int nth, void *userdata);
typedef bool ggml_eval_callback(struct ggml_tensor *node, bool ask, void *userdata);
typedef void ggml_abort_handler(const char *message);
typedef void ggml_set_n_threads(struct ggml_backend *backend, int threads);

// Lists of X(result, name without "ggml_", parameters...).
// clang-format off

// The hook stands in for these. CMake reads their names from here, for the linker's --wrap flags.
#define QT_GGML_INTERPOSED(X) QT_GGML_INTERPOSED_ALWAYS(X) QT_GGML_INTERPOSED_IF_PRESENT(X)
#define QT_GGML_INTERPOSED_ALWAYS(X) \
    X(int, backend_sched_graph_compute_async, struct ggml_backend_sched *, struct ggml_cgraph *) \
    X(int, backend_sched_graph_compute, struct ggml_backend_sched *, struct ggml_cgraph *) \
    X(int, backend_graph_compute, struct ggml_backend *, struct ggml_cgraph *) \
    X(bool, backend_sched_alloc_graph, struct ggml_backend_sched *, struct ggml_cgraph *) \
    X(bool, backend_sched_reserve, struct ggml_backend_sched *, struct ggml_cgraph *) \
    X(void, backend_sched_set_eval_callback, struct ggml_backend_sched *, ggml_eval_callback *, void *) \
    X(void, backend_sched_free, struct ggml_backend_sched *) \
    X(bool, backend_dev_supports_op, struct ggml_backend_device *, const struct ggml_tensor *) \
    X(void *, backend_reg_get_proc_address, struct ggml_backend_reg *, const char *) \
    X(void, backend_buffer_free, struct ggml_backend_buffer *) \
    X(struct ggml_backend_buffer *, backend_alloc_ctx_tensors_from_buft, struct ggml_context *, struct ggml_backend_buffer_type *) \
    X(void, backend_buffer_set_usage, struct ggml_backend_buffer *, int) \
    X(void, backend_buffer_clear, struct ggml_backend_buffer *, uint8_t) \
    X(void, backend_tensor_get, const struct ggml_tensor *, void *, size_t, size_t) \
    X(void, backend_tensor_set, struct ggml_tensor *, const void *, size_t, size_t) \
    X(void, backend_tensor_set_async, struct ggml_backend *, struct ggml_tensor *, const void *, size_t, size_t) \
    X(void, backend_tensor_memset, struct ggml_tensor *, uint8_t, size_t, size_t) \
    X(void, backend_tensor_copy, const struct ggml_tensor *, struct ggml_tensor *) \
    X(void, backend_tensor_copy_async, struct ggml_backend *, struct ggml_backend *, const struct ggml_tensor *, struct ggml_tensor *)
#define QT_GGML_INTERPOSED_IF_PRESENT(X) \
    X(int, backend_graph_compute_async, struct ggml_backend *, struct ggml_cgraph *) \
    X(struct ggml_backend_buffer_type *, backend_dev_buffer_type, struct ggml_backend_device *) \
    X(bool, backend_buffer_copy_tensor, const struct ggml_tensor *, struct ggml_tensor *) \
    X(void, backend_tensor_get_2d, const struct ggml_tensor *, void *, size_t, size_t, size_t, size_t, size_t) \
    X(void, backend_tensor_set_2d, struct ggml_tensor *, const void *, size_t, size_t, size_t, size_t, size_t) \
    X(void, backend_tensor_set_2d_async, struct ggml_backend *, struct ggml_tensor *, const void *, size_t, size_t, size_t, size_t, size_t) \
    X(void, backend_tensor_set_n, struct ggml_tensor *const *, const void *, const size_t *, const size_t *, const size_t *, size_t) \
    X(void, backend_tensor_copy_n, const struct ggml_tensor *const *, struct ggml_tensor *const *, size_t)

// The hook leaves a ggml alone that lacks one of these.
#define QT_GGML_REQUIRED(X) \
    X(struct ggml_context *, init, struct ggml_init_params) \
    X(void, free, struct ggml_context *) \
    X(const char *, type_name, int) \
    X(int64_t, blck_size, int) \
    X(size_t, type_size, int) \
    X(const struct ggml_type_traits *, get_type_traits, int) \
    X(const char *, op_name, int) \
    X(const char *, get_name, const struct ggml_tensor *) \
    X(struct ggml_tensor *, new_tensor_4d, struct ggml_context *, int, int64_t, int64_t, int64_t, int64_t) \
    X(struct ggml_tensor *, view_1d, struct ggml_context *, struct ggml_tensor *, int64_t, size_t) \
    X(struct ggml_tensor *, argmax, struct ggml_context *, struct ggml_tensor *) \
    X(struct ggml_tensor *, mul_mat, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *) \
    X(struct ggml_tensor *, mul_mat_id, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *) \
    X(struct ggml_tensor *, custom_4d, struct ggml_context *, int, int64_t, int64_t, int64_t, int64_t, struct ggml_tensor **, int, ggml_custom_op *, int, void *) \
    X(struct ggml_tensor **, graph_nodes, struct ggml_cgraph *) \
    X(int, graph_n_nodes, struct ggml_cgraph *) \
    X(struct ggml_backend_buffer *, backend_cpu_buffer_from_ptr, void *, size_t) \
    X(int, backend_tensor_alloc, struct ggml_backend_buffer *, struct ggml_tensor *, void *) \
    X(size_t, nbytes, const struct ggml_tensor *) \
    X(struct ggml_tensor *, get_first_tensor, const struct ggml_context *) \
    X(struct ggml_tensor *, get_next_tensor, const struct ggml_context *, struct ggml_tensor *) \
    X(const char *, backend_buft_name, struct ggml_backend_buffer_type *) \
    X(size_t, backend_buft_get_alignment, struct ggml_backend_buffer_type *) \
    X(struct ggml_backend_buffer *, backend_buft_alloc_buffer, struct ggml_backend_buffer_type *, size_t) \
    X(void *, backend_buffer_get_base, struct ggml_backend_buffer *) \
    X(size_t, backend_buffer_get_size, struct ggml_backend_buffer *) \
    X(bool, backend_buffer_is_host, struct ggml_backend_buffer *) \
    X(int, backend_buffer_get_usage, struct ggml_backend_buffer *) \
    X(const char *, backend_name, struct ggml_backend *) \
    X(bool, backend_supports_op, struct ggml_backend *, const struct ggml_tensor *) \
    X(struct ggml_backend_device *, backend_get_device, struct ggml_backend *) \
    X(const char *, backend_dev_name, struct ggml_backend_device *) \
    X(bool, backend_dev_offload_op, struct ggml_backend_device *, const struct ggml_tensor *) \
    X(struct ggml_backend_reg *, backend_dev_backend_reg, struct ggml_backend_device *) \
    X(const char *, backend_reg_name, struct ggml_backend_reg *) \
    X(int, backend_sched_get_n_backends, struct ggml_backend_sched *) \
    X(struct ggml_backend *, backend_sched_get_backend, struct ggml_backend_sched *, int) \
    X(struct ggml_backend *, backend_sched_get_tensor_backend, struct ggml_backend_sched *, struct ggml_tensor *)

#define QT_GGML_OPTIONAL(X) \
    X(struct ggml_tensor *, flash_attn_ext, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, float, float, float) \
    X(struct ggml_tensor *, flash_attn_ext_rows, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, float, float, float) \
    X(void, flash_attn_ext_add_sinks, struct ggml_tensor *, struct ggml_tensor *) \
    X(struct ggml_tensor *, permute, struct ggml_context *, struct ggml_tensor *, int, int, int, int) \
    X(struct ggml_tensor *, rms_norm, struct ggml_context *, struct ggml_tensor *, float) \
    X(const char *, glu_op_name, int) \
    X(struct ggml_tensor *, swiglu_oai, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *, float, float) \
    X(struct ggml_tensor *, swiglu_swapped, struct ggml_context *, struct ggml_tensor *) \
    X(struct ggml_tensor *, mul, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *) \
    X(struct ggml_tensor *, concat, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *, int) \
    X(struct ggml_tensor *, ssm_conv, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *) \
    X(ggml_abort_handler *, set_abort_callback, ggml_abort_handler *) \
    X(struct ggml_tensor *, gated_delta_net, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, struct ggml_tensor *, int64_t) \
    X(bool, backend_buffer_is_multi_buffer, struct ggml_backend_buffer *)

// The tuner builds and times graphs with these. It also runs on forks whose tensors are laid out
// differently, so it reads none of their fields.
#define QT_GGML_FOR_TIMING(X) \
    X(size_t, tensor_overhead, void) \
    X(void *, get_data, const struct ggml_tensor *) \
    X(struct ggml_tensor *, add, struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *) \
    X(struct ggml_cgraph *, new_graph_custom, struct ggml_context *, size_t, bool) \
    X(size_t, graph_overhead_custom, size_t, bool) \
    X(void, build_forward_expand, struct ggml_cgraph *, struct ggml_tensor *) \
    X(struct ggml_backend_buffer_type *, backend_cpu_buffer_type, void)

// These are in libggml, not in libggml-base, and a program may do without them.
#define QT_GGML_REGISTRY(X) \
    X(size_t, backend_dev_count, void) \
    X(struct ggml_backend_device *, backend_dev_get, size_t)

// These are in the CPU backend, which may be a module of its own.
#define QT_GGML_CPU_BACKEND(X) \
    X(int, graph_compute, struct ggml_cgraph *, struct ggml_cplan *) \
    X(struct ggml_backend *, backend_cpu_init, void)

#define QT_GGML_POINTER(result, name, ...) result (*name)(__VA_ARGS__);

#define QT_GGML_ALL(X) QT_GGML_INTERPOSED(X) QT_GGML_REQUIRED(X) QT_GGML_OPTIONAL(X) QT_GGML_FOR_TIMING(X)

struct qt_ggml {
    QT_GGML_ALL(QT_GGML_POINTER)
};

struct qt_ggml_registry {
    QT_GGML_REGISTRY(QT_GGML_POINTER)
};

struct qt_ggml_cpu {
    QT_GGML_CPU_BACKEND(QT_GGML_POINTER)
};
// clang-format on
