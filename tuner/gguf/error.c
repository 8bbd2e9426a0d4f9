#include "tuner/gguf/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool qt_gguf_fail(struct qt_model_error *error, const char *path, const char *format, ...) {
    // A path past PATH_MAX is cut, so that the cause always has room.
    int length = snprintf(error->text, sizeof error->text, "%.4096s: ", path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text + length, sizeof error->text - length, format, arguments);
    va_end(arguments);
    return false;
}

bool qt_gguf_fail_errno(struct qt_model_error *error, const char *path) {
    const char *advice = errno == ENOENT   ? "; check the path"
                         : errno == EACCES ? "; check who may read it"
                                           : "";
    return qt_gguf_fail(error, path, "%s%s", strerror(errno), advice);
}

bool qt_gguf_within(struct qt_model_error *error, const char *path, const char *what,
                    uint64_t value, uint64_t limit) {
    return value <= limit || qt_gguf_fail(error, path,
                                          "%s is %" PRIu64 ", past the limit of %" PRIu64
                                          "; the file is probably damaged, so " QT_GGUF_FETCH_AGAIN,
                                          what, value, limit);
}
