#include "tests/gguf/checks.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int enter_scratch(void **state) {
    char *folder;
    if (asprintf(&folder, "%s/qtune-gguf-XXXXXX", getenv("TMPDIR") ?: "/tmp") < 0)
        return -1;
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int leave_scratch(void **state) {
    int result = chdir("/") ?: nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

static void describe(const struct qt_model *model, FILE *out) {
    for (int i = 0; i < model->group_count; i++) {
        const struct qt_model_group *group = &model->groups[i];
        fprintf(out, "%s %" PRId64 "x%" PRId64, qt_formats[group->format].name, group->m, group->k);
        if (group->experts)
            fprintf(out, " %" PRId64 " of %" PRId64, group->experts_used, group->experts);
        fprintf(out, ": %" PRId64 " in %" PRIu64 "\n", group->tensors, group->bytes);
    }
    for (int i = 0; i < model->left_count; i++) {
        const struct qt_model_left *left = &model->left[i];
        fprintf(out, "%s %s: %" PRId64 " in %" PRIu64 "\n", qt_left_reason_name(left->reason),
                left->type_name, left->tensors, left->bytes);
    }
}

void assert_models_read_as(const char *const *paths, int count, const char *expected) {
    struct qt_model model;
    struct qt_model_error error;
    if (!qt_model_read(&model, paths, count, &error))
        fail_msg("%s", error.text);
    char text[4096] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    describe(&model, out);
    fclose(out);
    qt_model_free(&model);
    assert_string_equal(text, expected);
}

void assert_reads_as(const char *path, const char *expected) {
    assert_models_read_as(&path, 1, expected);
}

void assert_blames(const char *path, const char *blamed, const char *cause) {
    struct qt_model model;
    struct qt_model_error error;
    if (qt_model_read(&model, &path, 1, &error))
        fail_msg("%s was accepted, not refused with \"%s\"", path, cause);
    if (strncmp(error.text, blamed, strlen(blamed)) != 0 || !strstr(error.text, cause) ||
        !strstr(error.text, "; ") || strchr(error.text, '\n'))
        fail_msg("\"%s\" does not say %s, \"%s\" and what to do", error.text, blamed, cause);
    assert_int_equal(model.group_count + model.left_count + model.file_count, 0);
}

void assert_refused(const char *path, const char *cause) {
    assert_blames(path, path, cause);
}

void write_small_shards(const char *stem) {
    static const int starts[] = {0, 0, 3, SMALL_MODEL_TENSORS};
    for (int shard = 1; shard <= 3; shard++) {
        char path[256];
        snprintf(path, sizeof path, "%s-%05d-of-00003.gguf", stem, shard);
        write_gguf(path, (struct test_file){.experts_used = 2,
                                            .shard = shard,
                                            .shards = 3,
                                            .model_tensors = SMALL_MODEL_TENSORS,
                                            .tensors = small_model + starts[shard - 1],
                                            .tensor_count = starts[shard] - starts[shard - 1]});
    }
}
