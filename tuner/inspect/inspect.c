#include "tuner/inspect/inspect.h"

#include <inttypes.h>

#include "tuner/cli/output.h"

static double mebibytes(uint64_t bytes) {
    return (double)bytes / (1 << 20);
}

static uint64_t covered_bytes(const struct qt_model *model) {
    uint64_t bytes = 0;
    for (int i = 0; i < model->group_count; i++)
        bytes += model->groups[i].bytes;
    return bytes;
}

static uint64_t left_bytes(const struct qt_model *model) {
    uint64_t bytes = 0;
    for (int i = 0; i < model->left_count; i++)
        bytes += model->left[i].bytes;
    return bytes;
}

static void print_file(const struct qt_model_file *file) {
    char shard[48] = "";
    if (file->shards > 1)
        snprintf(shard, sizeof shard, "shard %d of %d, ", file->shard, file->shards);
    qt_line("%s: GGUF v%d, %s, %s%" PRId64 " tensor%s, %.1f MiB", file->path, file->version,
            *file->architecture ? file->architecture : "no architecture", shard, file->tensors,
            file->tensors == 1 ? "" : "s", mebibytes(file->bytes));
}

static void print_groups(const struct qt_model *model) {
    struct qt_table *table = qt_table_new("format|>m|>k|kind|>tensors|>MiB|first tensor");
    for (int i = 0; i < model->group_count; i++) {
        const struct qt_model_group *group = &model->groups[i];
        qt_table_cell(table, "%s", qt_formats[group->format].name);
        qt_table_cell(table, "%" PRId64, group->m);
        qt_table_cell(table, "%" PRId64, group->k);
        if (group->experts)
            qt_table_cell(table, "%" PRId64 " of %" PRId64 " experts", group->experts_used,
                          group->experts);
        else
            qt_table_cell(table, "dense");
        qt_table_cell(table, "%" PRId64, group->tensors);
        qt_table_cell(table, "%.1f", mebibytes(group->bytes));
        qt_table_cell(table, "%s", group->name);
    }
    putchar('\n');
    qt_table_print(table);
}

void qt_inspect_print_left(const struct qt_model *model) {
    static const char *const reasons[] = {
        [QT_LEFT_FLOAT] = "not quantized",
        [QT_LEFT_UNKNOWN_TYPE] = "qtune has no kernels for this type",
        [QT_LEFT_NOT_MULTIPLIED] = "looked up, not multiplied",
        [QT_LEFT_TOO_DEEP] = "rows longer than qtune takes",
    };
    if (model->left_count == 0)
        return;
    struct qt_table *table = qt_table_new("left to llama.cpp|>tensors|>MiB|why");
    for (int i = 0; i < model->left_count; i++) {
        const struct qt_model_left *left = &model->left[i];
        qt_table_cell(table, "%s", left->type_name);
        qt_table_cell(table, "%" PRId64, left->tensors);
        qt_table_cell(table, "%.1f", mebibytes(left->bytes));
        qt_table_cell(table, "%s", reasons[left->reason]);
    }
    putchar('\n');
    qt_table_print(table);
}

static void print_text(const struct qt_model *model) {
    for (int i = 0; i < model->file_count; i++)
        print_file(&model->files[i]);
    if (model->group_count > 0)
        print_groups(model);
    qt_inspect_print_left(model);
    putchar('\n');
    double covered = mebibytes(covered_bytes(model)), all = covered + mebibytes(left_bytes(model));
    if (model->group_count == 0)
        qt_line("There is nothing to tune: %s.", qt_model_why_empty(model));
    else
        qt_line("qtune covers %.1f of %.1f MiB (%.1f%%).", covered, all, 100 * covered / all);
}

static json_t *file_json(const struct qt_model_file *file) {
    return json_pack("{so si so si si sI sI}", "path", qt_json_text(file->path), "version",
                     file->version, "architecture", qt_json_text(file->architecture), "shard",
                     file->shard, "shards", file->shards, "tensors", (json_int_t)file->tensors,
                     "bytes", (json_int_t)file->bytes);
}

static json_t *group_json(const struct qt_model_group *group) {
    return json_pack("{ss sI sI sI sI sI sI so}", "format", qt_formats[group->format].name, "m",
                     (json_int_t)group->m, "k", (json_int_t)group->k, "experts",
                     (json_int_t)group->experts, "experts_used", (json_int_t)group->experts_used,
                     "tensors", (json_int_t)group->tensors, "bytes", (json_int_t)group->bytes,
                     "first_tensor", qt_json_text(group->name));
}

static json_t *left_json(const struct qt_model_left *left) {
    return json_pack("{ss sI ss sI sI}", "type", left->type_name, "type_id",
                     (json_int_t)left->type_id, "reason", qt_left_reason_name(left->reason),
                     "tensors", (json_int_t)left->tensors, "bytes", (json_int_t)left->bytes);
}

static void print_json(const struct qt_model *model) {
    json_t *files = json_array(), *groups = json_array(), *left = json_array();
    for (int i = 0; i < model->file_count; i++)
        json_array_append_new(files, qt_need(file_json(&model->files[i])));
    for (int i = 0; i < model->group_count; i++)
        json_array_append_new(groups, qt_need(group_json(&model->groups[i])));
    for (int i = 0; i < model->left_count; i++)
        json_array_append_new(left, qt_need(left_json(&model->left[i])));
    qt_print_json(qt_need(json_pack("{so so so sI sI}", "files", files, "groups", groups, "left",
                                    left, "covered_bytes", (json_int_t)covered_bytes(model),
                                    "left_bytes", (json_int_t)left_bytes(model))));
}

static int run_inspect(const struct qt_options *options) {
    struct qt_model model;
    struct qt_model_error error;
    if (!qt_model_read(&model, (const char *const *)options->operands, options->operand_count,
                       &error))
        return qt_error("%s", error.text);
    if (options->json)
        print_json(&model);
    else
        print_text(&model);
    qt_model_free(&model);
    return QT_EXIT_DONE;
}

const struct qt_command qt_inspect_command = {
    .name = "inspect",
    .usage = "FILE...",
    .summary = "list a model's formats and shapes, and what qtune covers",
    .details = "Any shard stands for a whole split model. Several models are listed as one.",
    .min_operands = 1,
    .max_operands = QT_ANY_OPERANDS,
    .run = run_inspect,
};
