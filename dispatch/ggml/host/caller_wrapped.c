// In a program linked with --wrap there is one ggml, and the linker has found it.
#include "dispatch/ggml/host/caller.h"

// Weak, so that a program with an unknown ggml still links.
#define DECLARE_REAL(result, name, ...)                                                            \
    __attribute__((weak)) result __real_ggml_##name(__VA_ARGS__);
#define DECLARE(result, name, ...) __attribute__((weak)) result ggml_##name(__VA_ARGS__);
#define POINT_AT_REAL(result, name, ...) .name = __real_ggml_##name,
#define POINT_AT(result, name, ...) .name = ggml_##name,

// clang-format off
QT_GGML_INTERPOSED(DECLARE_REAL)
QT_GGML_REQUIRED(DECLARE)
QT_GGML_OPTIONAL(DECLARE)
QT_GGML_REGISTRY(DECLARE)

static struct qt_host host = {
    .ggml = {QT_GGML_INTERPOSED(POINT_AT_REAL) QT_GGML_REQUIRED(POINT_AT) QT_GGML_OPTIONAL(POINT_AT)},
};
// clang-format on

struct qt_caller qt_caller_at(const void *return_address) {
    (void)return_address;
    return (struct qt_caller){.host = &host, .registry = {QT_GGML_REGISTRY(POINT_AT)}};
}
