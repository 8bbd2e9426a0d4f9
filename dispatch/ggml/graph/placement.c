#include "dispatch/ggml/graph/placement.h"

#include "dispatch/ggml/host/names.h"
#include "dispatch/packs/loans.h"
#include "dispatch/packs/model_index.h"

#include <unistd.h>

// The gap before a tensor is under a page, and must be small beside it.
enum { LEAST_PAGES = 16 };

struct placing {
    const struct qt_ggml *ggml;
    struct ggml_context *context;
    size_t page, alignment;
    struct qt_model_index index;
};

static struct ggml_tensor *next_tensor(const struct placing *placing, struct ggml_tensor *tensor) {
    return tensor ? placing->ggml->get_next_tensor(placing->context, tensor)
                  : placing->ggml->get_first_tensor(placing->context);
}

static bool may_be_packed(const struct placing *placing, const struct ggml_tensor *tensor) {
    return placing->ggml->blck_size(tensor->type) > 1 &&
           placing->ggml->nbytes(tensor) >= LEAST_PAGES * placing->page;
}

// Views, and tensors that have memory already, are left to ggml with all the others.
static bool is_worth_placing(const struct placing *placing) {
    bool worth = false;
    for (struct ggml_tensor *tensor = NULL; (tensor = next_tensor(placing, tensor));) {
        if (tensor->data || tensor->view_src || tensor->buffer)
            return false;
        worth |= may_be_packed(placing, tensor);
    }
    return worth;
}

static const struct qt_indexed_tensor *source_of(const struct placing *placing,
                                                 const struct ggml_tensor *tensor) {
    const struct qt_indexed_tensor *source =
        may_be_packed(placing, tensor) ? qt_index_find(&placing->index, tensor->name) : NULL;
    return source && source->type == (uint32_t)tensor->type &&
                   (size_t)source->offset % placing->alignment == 0
               ? source
               : NULL;
}

// Lays the tensors out from the start of a page, in `buffer` unless that is NULL. Returns the bytes
// that they span, or 0 if none of them is in a file.
static size_t lay_out(const struct placing *placing, struct ggml_backend_buffer *buffer,
                      char *start) {
    size_t used = 0;
    bool found = false;
    for (struct ggml_tensor *tensor = NULL; (tensor = next_tensor(placing, tensor));) {
        const struct qt_indexed_tensor *source = source_of(placing, tensor);
        const size_t bytes = placing->ggml->nbytes(tensor);
        used += source ? ((size_t)source->offset - used) % placing->page : 0;
        if (buffer)
            placing->ggml->backend_tensor_alloc(buffer, tensor, start + used);
        if (buffer && source)
            qt_loan_offer(buffer, start + used, bytes, source->file, source->offset);
        used += QT_DIV_UP(bytes, placing->alignment) * placing->alignment;
        found |= source != NULL;
    }
    return found ? used : 0;
}

struct ggml_backend_buffer *qt_place_weights(struct qt_host *host, struct ggml_context *context,
                                             struct ggml_backend_buffer_type *type) {
    const struct qt_ggml *ggml = &host->ggml;
    struct placing placing = {ggml, context, (size_t)sysconf(_SC_PAGESIZE),
                              .alignment = ggml->backend_buft_get_alignment(type)};
    // Any other kind may be pinned for a device, or have sizes of its own.
    if (!qt_is_named(ggml->backend_buft_name(type), "CPU") || !is_worth_placing(&placing))
        return NULL;
    qt_index_add_open_files(&placing.index);
    const size_t bytes = lay_out(&placing, NULL, NULL);
    struct ggml_backend_buffer *buffer =
        bytes ? ggml->backend_buft_alloc_buffer(type, bytes + placing.page) : NULL;
    if (buffer) {
        char *base = ggml->backend_buffer_get_base(buffer);
        lay_out(&placing, buffer, base + -(uintptr_t)base % placing.page);
    }
    qt_index_free(&placing.index);
    return buffer;
}
