#include "tuner/gguf/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tuner/gguf/attention.h"
#include "tuner/gguf/error.h"
#include "tuner/gguf/recurrence.h"
#include "tuner/gguf/roles.h"
#include "tuner/gguf/sizes.h"
#include "variants/matmul/variant.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static bool add_left(struct qt_model *model, const char *path, const struct qt_gguf_tensor *tensor,
                     enum qt_left_reason reason, struct qt_model_error *error) {
    struct qt_model_left key = {.reason = reason, .type_id = tensor->type_id};
    if (tensor->type.name)
        snprintf(key.type_name, sizeof key.type_name, "%s", tensor->type.name);
    else
        snprintf(key.type_name, sizeof key.type_name, "type %" PRIu32, tensor->type_id);

    struct qt_model_left *left = model->left, *end = left + model->left_count;
    while (left < end && (left->type_id != key.type_id || left->reason != reason ||
                          strcmp(left->type_name, key.type_name) != 0))
        left++;
    if (left == end) {
        if (!qt_gguf_within(error, path, "the number of tensor types", model->left_count + 1,
                            QT_GGUF_MAX_SHAPES))
            return false;
        model->left[model->left_count++] = key;
    }
    left->tensors++;
    left->bytes += tensor->bytes;
    return true;
}

static int compare_shapes(const struct qt_model_group *a, const struct qt_model_group *b) {
    return COMPARE(a->m, b->m)
               ?: COMPARE(a->k, b->k)
               ?: COMPARE(a->format, b->format) ?: COMPARE(a->experts > 0, b->experts > 0);
}

static bool add_weight(struct qt_model *model, const char *path,
                       const struct qt_gguf_tensor *tensor, uint64_t experts_used,
                       struct qt_model_error *error) {
    struct qt_model_group key = {
        .format = tensor->type.format,
        .m = (int64_t)tensor->m,
        .k = (int64_t)tensor->k,
        .experts = experts_used ? (int64_t)tensor->matrices : 0,
        .experts_used = (int64_t)QT_MIN(experts_used, tensor->matrices),
        .path = path,
        .offset = tensor->offset,
        .rows = (int64_t)(tensor->m * tensor->matrices),
    };
    struct qt_model_group *group = model->groups, *end = group + model->group_count;
    while (group < end && compare_shapes(group, &key) != 0)
        group++;
    if (group == end) {
        if (!qt_gguf_within(error, path, "the number of shapes", model->group_count + 1,
                            QT_GGUF_MAX_SHAPES))
            return false;
        key.name = strdup(tensor->name);
        if (!key.name)
            return qt_gguf_fail_errno(error, path);
        model->groups[model->group_count++] = key;
    }
    if ((COMPARE(key.experts, group->experts) ?: COMPARE(key.experts_used, group->experts_used)) >
        0) {
        group->experts = key.experts;
        group->experts_used = key.experts_used;
    }
    group->tensors++;
    for (enum qt_weight_use use = 0; use < QT_USE_COUNT; use++)
        group->uses[use] += qt_gguf_is_used_as(tensor->name, use);
    group->matrices += (int64_t)tensor->matrices;
    group->bytes += tensor->bytes;
    return true;
}

static bool add_tensor(struct qt_model *model, const char *path,
                       const struct qt_gguf_tensor *tensor, enum qt_gguf_role role,
                       uint64_t experts_used, struct qt_model_error *error) {
    if (tensor->type.format < 0)
        return add_left(model, path, tensor,
                        tensor->type.block == 1 ? QT_LEFT_FLOAT : QT_LEFT_UNKNOWN_TYPE, error);
    if (tensor->type.block == 1 &&
        (role == QT_GGUF_NOT_MULTIPLIED ||
         qt_matmul_passes_over(tensor->type.format, (int64_t)tensor->m, (int64_t)tensor->k)))
        return add_left(model, path, tensor, QT_LEFT_FLOAT, error);
    if (role == QT_GGUF_NOT_MULTIPLIED)
        return add_left(model, path, tensor, QT_LEFT_NOT_MULTIPLIED, error);
    if (tensor->k > QT_MAX_DEPTH)
        return add_left(model, path, tensor, QT_LEFT_TOO_DEEP, error);
    return add_weight(model, path, tensor, role == QT_GGUF_EXPERTS ? QT_MAX(experts_used, 1) : 0,
                      error);
}

static bool add_shards(struct qt_model *model, struct qt_gguf_shards *shards,
                       struct qt_model_error *error) {
    const struct qt_gguf_header *first = &shards->headers[0];
    struct qt_model_file *files =
        reallocarray(model->files, model->file_count + shards->count, sizeof *files);
    if (!files)
        return qt_gguf_fail_errno(error, first->path);
    model->files = files;

    qt_gguf_add_attention(model, &first->attention);
    qt_gguf_add_recurrence(model, shards);
    model->only_embeds = (model->only_embeds || !model->file_count) && qt_gguf_only_embeds(first);
    bool tied = qt_gguf_ties_embeddings(shards);
    for (size_t s = 0; s < shards->count; s++) {
        struct qt_gguf_header *header = &shards->headers[s];
        struct qt_model_file *file = &files[model->file_count++];
        *file = (struct qt_model_file){.path = header->path,
                                       .version = (int)header->version,
                                       .shard = (int)s + 1,
                                       .shards = (int)shards->count,
                                       .tensors = (int64_t)header->tensor_count,
                                       .bytes = header->file_bytes};
        header->path = NULL; // the model owns it now
        memcpy(file->architecture, first->architecture, sizeof file->architecture);
        for (size_t t = 0; t < header->tensor_count; t++)
            if (!add_tensor(model, file->path, &header->tensors[t],
                            qt_gguf_role_of(&header->tensors[t], tied), first->experts_used, error))
                return false;
    }
    return true;
}

// Identifies a model by the file of its first shard, so that two paths to it count as one.
struct identity {
    dev_t device;
    ino_t inode;
};

static bool is_repeated(struct identity *seen, int index, const struct qt_gguf_header *first) {
    seen[index] = (struct identity){first->device, first->inode};
    for (int i = 0; i < index; i++)
        if (seen[i].device == first->device && seen[i].inode == first->inode)
            return true;
    return false;
}

static int compare_groups(const void *left, const void *right) {
    const struct qt_model_group *a = left, *b = right;
    return COMPARE(b->bytes, a->bytes) ?: compare_shapes(a, b);
}

static int compare_left(const void *left, const void *right) {
    const struct qt_model_left *a = left, *b = right;
    return COMPARE(a->reason, b->reason)
               ?: COMPARE(a->type_id, b->type_id) ?: strcmp(a->type_name, b->type_name);
}

bool qt_model_read(struct qt_model *model, const char *const *paths, int path_count,
                   struct qt_model_error *error) {
    *model = (struct qt_model){.groups = malloc(QT_GGUF_MAX_SHAPES * sizeof *model->groups),
                               .left = malloc(QT_GGUF_MAX_SHAPES * sizeof *model->left)};
    struct identity *seen = calloc(path_count + 1, sizeof *seen);
    bool ok = model->groups && model->left && seen;
    if (!ok)
        qt_gguf_fail_errno(error, "reading a model");
    for (int i = 0; ok && i < path_count; i++) {
        struct qt_gguf_shards shards;
        ok = qt_gguf_read_shards(&shards, paths[i], error) &&
             qt_gguf_settle_sizes(&shards, error) &&
             (is_repeated(seen, i, &shards.headers[0]) || add_shards(model, &shards, error));
        qt_gguf_free_shards(&shards);
    }
    free(seen);
    if (!ok) {
        qt_model_free(model);
        return false;
    }
    qsort(model->groups, model->group_count, sizeof *model->groups, compare_groups);
    qsort(model->left, model->left_count, sizeof *model->left, compare_left);
    return true;
}

void qt_model_free(struct qt_model *model) {
    for (int i = 0; i < model->group_count; i++)
        free((char *)model->groups[i].name);
    for (int i = 0; i < model->file_count; i++)
        free(model->files[i].path);
    free(model->groups);
    free(model->left);
    free(model->files);
    *model = (struct qt_model){0};
}

const char *qt_model_why_empty(const struct qt_model *model) {
    if (model->left_count == 0)
        return "it holds no tensors, only a vocabulary or other metadata";
    if (model->left[model->left_count - 1].reason == QT_LEFT_FLOAT)
        return "none of its tensors is quantized, or a matrix of floats large enough to take";
    return "it multiplies no weights in a format that qtune has kernels for";
}

const char *qt_left_reason_name(enum qt_left_reason reason) {
    static const char *const names[] = {[QT_LEFT_FLOAT] = "float",
                                        [QT_LEFT_UNKNOWN_TYPE] = "unknown-type",
                                        [QT_LEFT_NOT_MULTIPLIED] = "not-multiplied",
                                        [QT_LEFT_TOO_DEEP] = "too-deep"};
    return names[reason];
}
