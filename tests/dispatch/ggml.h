// The functions of a real ggml that the tests link with, so that they need none of its headers.
#pragma once

#include "dispatch/ggml/abi.h"

#define DECLARE_GGML(result, name, ...)                                                            \
    __attribute__((visibility("default"))) result ggml_##name(__VA_ARGS__);

typedef struct ggml_tensor tensor;
typedef struct ggml_context context;
struct ggml_backend_buffer_type;

enum { GGML_F32 = 0, GGML_F16 = 1, GGML_I32 = 26, GGML_STATUS_ABORTED = 1 };

// clang-format off
#define GGML_FOR_TESTS(X) \
    X(struct ggml_cgraph *, new_graph_custom, context *, size_t, bool) \
    X(void, build_forward_expand, struct ggml_cgraph *, tensor *) \
    X(void, set_input, tensor *) \
    X(void, set_output, tensor *) \
    X(tensor *, set_name, tensor *, const char *) \
    X(tensor *, view_4d, context *, tensor *, int64_t, int64_t, int64_t, int64_t, size_t, size_t, size_t, size_t) \
    X(tensor *, permute, context *, tensor *, int, int, int, int) \
    X(tensor *, rms_norm, context *, tensor *, float) \
    X(tensor *, mul, context *, tensor *, tensor *) \
    X(tensor *, reshape_4d, context *, tensor *, int64_t, int64_t, int64_t, int64_t) \
    X(tensor *, add, context *, tensor *, tensor *) \
    X(tensor *, flash_attn_ext, context *, tensor *, tensor *, tensor *, tensor *, float, float, float) \
    X(void, flash_attn_ext_add_sinks, tensor *, tensor *) \
    X(tensor *, get_rows, context *, tensor *, tensor *) \
    X(tensor *, neg_inplace, context *, tensor *) \
    X(tensor *, concat, context *, tensor *, tensor *, int) \
    X(tensor *, ssm_conv, context *, tensor *, tensor *) \
    X(tensor *, glu, context *, tensor *, int, bool) \
    X(tensor *, glu_split, context *, tensor *, tensor *, int) \
    X(tensor *, swiglu_split, context *, tensor *, tensor *) \
    X(tensor *, swiglu_oai, context *, tensor *, tensor *, float, float) \
    X(tensor *, cpy, context *, tensor *, tensor *) \
    X(struct ggml_backend_reg *, backend_cpu_reg, void) \
    X(struct ggml_backend *, backend_cpu_init, void) \
    X(struct ggml_backend *, backend_blas_init, void) \
    X(void, backend_cpu_set_n_threads, struct ggml_backend *, int) \
    X(void, backend_blas_set_n_threads, struct ggml_backend *, int) \
    X(void, backend_cpu_set_abort_callback, struct ggml_backend *, bool (*)(void *), void *) \
    X(void, backend_free, struct ggml_backend *) \
    X(int, backend_graph_compute_async, struct ggml_backend *, struct ggml_cgraph *) \
    X(struct ggml_backend_buffer *, backend_multi_buffer_alloc_buffer, struct ggml_backend_buffer **, size_t) \
    X(struct ggml_backend_buffer_type *, backend_cpu_buffer_type, void) \
    X(struct ggml_backend_sched *, backend_sched_new, struct ggml_backend **, struct ggml_backend_buffer_type **, int, size_t, bool, bool) \
    X(int, backend_sched_get_n_splits, struct ggml_backend_sched *)

QT_GGML_INTERPOSED(DECLARE_GGML)
QT_GGML_REQUIRED(DECLARE_GGML)
QT_GGML_REGISTRY(DECLARE_GGML)
GGML_FOR_TESTS(DECLARE_GGML)
// clang-format on
