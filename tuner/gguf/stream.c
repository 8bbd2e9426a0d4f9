#include "tuner/gguf/stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "tuner/gguf/error.h"
#include "tuner/gguf/limits.h"

static bool fill_window(struct qt_gguf_stream *stream, uint64_t start) {
    ssize_t size = pread(stream->descriptor, stream->window, sizeof stream->window, (off_t)start);
    if (size < 0)
        return qt_gguf_fail_errno(stream->error, stream->path);
    stream->window_start = start;
    stream->window_end = start + size;
    return true;
}

static bool fail_cut_off(struct qt_gguf_stream *stream) {
    return qt_gguf_fail(stream->error, stream->path,
                        "is cut off inside its header, after %" PRIu64
                        " bytes, so all its weights are missing; " QT_GGUF_FETCH_AGAIN,
                        (uint64_t)stream->status.st_size);
}

bool qt_gguf_open(struct qt_gguf_stream *stream, const char *path, struct qt_model_error *error) {
    stream->path = path;
    stream->error = error;
    stream->position = 0;
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    stream->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (stream->descriptor < 0 || fstat(stream->descriptor, &stream->status) != 0)
        return qt_gguf_fail_errno(error, path);
    if (S_ISDIR(stream->status.st_mode))
        return qt_gguf_fail(error, path, "is a folder; give a GGUF file in it");
    if (!S_ISREG(stream->status.st_mode))
        return qt_gguf_fail(error, path, "is a pipe or a device; save the model to a file first");
    if (stream->status.st_size == 0)
        return qt_gguf_fail(error, path, "is empty; " QT_GGUF_FETCH_AGAIN);
    return fill_window(stream, 0);
}

void qt_gguf_close(struct qt_gguf_stream *stream) {
    if (stream->descriptor >= 0)
        close(stream->descriptor);
}

bool qt_gguf_skip(struct qt_gguf_stream *stream, uint64_t size) {
    if (size > QT_GGUF_MAX_HEADER - stream->position) {
        uint64_t end = size + QT_MIN(stream->position, UINT64_MAX - size);
        return qt_gguf_within(stream->error, stream->path, "the header's size", end,
                              QT_GGUF_MAX_HEADER);
    }
    stream->position += size;
    return stream->position <= (uint64_t)stream->status.st_size || fail_cut_off(stream);
}

bool qt_gguf_read(struct qt_gguf_stream *stream, void *out, size_t size) {
    uint64_t start = stream->position;
    if (!qt_gguf_skip(stream, size))
        return false;
    if (stream->position > stream->window_end && !fill_window(stream, start))
        return false;
    if (stream->position > stream->window_end) // it has shrunk since it was opened
        return fail_cut_off(stream);
    memcpy(out, stream->window + (start - stream->window_start), size);
    return true;
}
