// ggml's newer functions that write to tensors, for a host that lacks them. This library is linked
// after ggml, so a host's own functions are used where it has them.
//
// They write to memory directly. Through ggml_backend_tensor_set, the hook would see the write even
// if it had overlooked the outer call.
#include "tests/dispatch/ggml.h"

#include <string.h>

static void write_rows(tensor *to, const char *data, size_t offset, size_t size, size_t rows,
                       size_t stride, size_t data_stride) {
    for (size_t i = 0; i < rows; i++)
        memcpy((char *)to->data + offset + i * stride, data + i * data_stride, size);
}

void ggml_backend_tensor_set_2d(tensor *to, const void *data, size_t offset, size_t size,
                                size_t rows, size_t stride, size_t data_stride) {
    write_rows(to, data, offset, size, rows, stride, data_stride);
}

void ggml_backend_tensor_set_2d_async(struct ggml_backend *backend, tensor *to, const void *data,
                                      size_t offset, size_t size, size_t rows, size_t stride,
                                      size_t data_stride) {
    (void)backend;
    write_rows(to, data, offset, size, rows, stride, data_stride);
}

void ggml_backend_tensor_set_n(tensor *const *to, const void *data, const size_t *offsets,
                               const size_t *sizes, const size_t *data_offsets, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy((char *)to[i]->data + offsets[i], (const char *)data + data_offsets[i], sizes[i]);
}

void ggml_backend_tensor_copy_n(const tensor *const *from, tensor *const *to, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy(to[i]->data, from[i]->data, ggml_nbytes(from[i]));
}
