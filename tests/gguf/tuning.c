// Models as people have them are tuned as a clean file is: the same cases reach the database.
#include <jansson.h>
#include <string.h>
#include <unistd.h>

#include "tests/gguf/checks.h"
#include "tests/gguf/command.h"

#define SMALL TENSORS(small_model), .experts_used = 2

static const char small[] = "Q4_0 5x96\nQ4_K 6x256\nQ6_K 10x256\nQ8_0 3x576 experts\n";

// Each shape once. The export lists the rows of a shape together.
static void describe_rows(json_t *rows, char *text, size_t size) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const char *format;
        int m, k, experts;
        double seconds;
        assert_int_equal(json_unpack(row, "{ss si si sb sF sn}", "format", &format, "m", &m, "k",
                                     &k, "experts", &experts, "seconds", &seconds, "failure"),
                         0);
        assert_true(seconds > 0);
        char line[64];
        snprintf(line, sizeof line, "%s %dx%d%s\n", format, m, k, experts ? " experts" : "");
        if (!strstr(text, line))
            strncat(text, line, size - strlen(text) - 1);
    }
}

// `left` is a line of the summary's table of what is left to llama.cpp, or its start.
static void assert_tunes(const char *models, const char *shapes, const char *left) {
    char arguments[256], stored[256] = "";
    snprintf(arguments, sizeof arguments, "%s --batch 32 --threads 1 --budget 800", models);
    unlink("tuning.db");
    if (qtune(arguments) != 0 || !strstr(out, left))
        fail_msg("%s:\n%s%s", models, out, err);
    assert_int_equal(qtune("db export --json"), 0);
    json_t *export = json_load_file("out", 0, NULL);
    describe_rows(json_object_get(export, "measurements"), stored, sizeof stored);
    json_decref(export);
    assert_string_equal(stored, shapes);
}

static void versions_alignments_and_names(void **state) {
    (void)state;
    write_gguf("clean.gguf", (struct test_file){SMALL});
    assert_tunes("--model clean.gguf", small, "\nF32 ");
    write_gguf("sha256-6a07", (struct test_file){SMALL, .version = 2, .alignment = 1});
    assert_tunes("--model sha256-6a07", small, "\nF32 ");
    write_gguf("blob", (struct test_file){SMALL, .alignment = 4096, .unpadded = true});
    assert_int_equal(symlink("blob", "mod\xc3\xa8le 1.gguf"), 0);
    assert_tunes("--model 'mod\xc3\xa8le 1.gguf'", small, "\nF32 ");
}

static void shards_and_several_models(void **state) {
    (void)state;
    write_small_shards("m");
    assert_tunes("--model m-00003-of-00003.gguf", small, "\nF32 ");
    write_gguf("a", (struct test_file){.tensors = small_model + 1, .tensor_count = 3});
    write_gguf(
        "b", (struct test_file){.tensors = small_model + 4, .tensor_count = 4, .experts_used = 2});
    assert_tunes("--model a --model b --model a", small, "\nF32 ");
}

static void mmproj(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"v.patch_embd.weight", F16, {14, 14, 3, 8}},
                                          {"v.position_embd.weight", Q8_0, {1152, 4}},
                                          {"v.blk.0.attn_q.weight", Q8_0, {1152, 8}}};
    write_gguf("m", (struct test_file){TENSORS(tensors), .architecture = "clip"});
    assert_tunes("--model m", "Q8_0 8x1152\n", "\nF16 ");
}

static void type_42_beside_an_unknown_type(void **state) {
    (void)state;
    const struct test_type types[] = {Q2_0, OLD_PQ2_0};
    static const char *const shapes[] = {"Q2_0 64x256\n", "PQ2_0 64x256\n"};
    for (size_t i = 0; i < QT_COUNT(types); i++) {
        const struct test_tensor tensors[] = {{"a", types[i], {256, 64}}, {"b", IQ4_K, {256, 8}}};
        write_gguf("m", (struct test_file){TENSORS(tensors)});
        assert_tunes("--model m", shapes[i], "\ntype 139 ");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(versions_alignments_and_names),
        SCRATCH_TEST(shards_and_several_models),
        SCRATCH_TEST(mmproj),
        SCRATCH_TEST(type_42_beside_an_unknown_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
