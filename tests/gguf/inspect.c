// What `qtune inspect` prints for a model, and what it and tuning say of a file that is none.
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/gguf/checks.h"
#include "tests/gguf/command.h"

static void text(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"token_embd.weight", Q8_0, {2048, 1024}},
                                          {"blk.0.ffn_up_exps.weight", Q4_K, {2048, 512, 16}},
                                          {"blk.0.attn_q.weight", IQ4_K, {2048, 2048}},
                                          {"output.weight", Q6_K, {2048, 1024}}};
    write_gguf("m.gguf", (struct test_file){TENSORS(tensors), .experts_used = 4, .sparse = true});
    assert_int_equal(qtune("inspect m.gguf"), 0);
    assert_string_equal(err, "");
    assert_string_equal(
        out, "m.gguf: GGUF v3, llama, 4 tensors, 15.0 MiB\n\n"
             "format     m     k  kind             tensors  MiB  first tensor\n"
             "Q4_K     512  2048  4 of 16 experts        1  9.0  blk.0.ffn_up_exps.weight\n"
             "Q6_K    1024  2048  dense                  1  1.6  output.weight\n\n"
             "left to llama.cpp  tensors  MiB  why\n"
             "type 139                 1  2.2  qtune has no kernels for this type\n"
             "Q8_0                     1  2.1  looked up, not multiplied\n\n"
             "qtune covers 10.6 of 15.0 MiB (70.9%).\n");
}

static void json(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"ffn_up_exps.weight", Q4_0, {96, 2, 8}},
                                          {"norm", F32, {96}}};
    write_gguf("m", (struct test_file){TENSORS(tensors), .version = 2, .experts_used = 3});
    assert_int_equal(qtune("inspect --json m"), 0);
    json_t *printed = json_loads(out, 0, NULL);
    json_t *expected = json_loads(
        "{\"files\": [{\"path\": \"m\", \"version\": 2, \"architecture\": \"llama\", \"shard\": 1,"
        "              \"shards\": 1, \"tensors\": 2, \"bytes\": 1600}],"
        " \"groups\": [{\"format\": \"Q4_0\", \"m\": 2, \"k\": 96, \"experts\": 8,"
        "               \"experts_used\": 3, \"tensors\": 1, \"bytes\": 864,"
        "               \"first_tensor\": \"ffn_up_exps.weight\"}],"
        " \"left\": [{\"type\": \"F32\", \"type_id\": 0, \"reason\": \"float\", \"tensors\": 1,"
        "             \"bytes\": 384}],"
        " \"covered_bytes\": 864, \"left_bytes\": 384}",
        0, NULL);
    if (!json_equal(printed, expected))
        fail_msg("%s", out);
    json_decref(printed);
    json_decref(expected);
}

static void names_stay_text(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"\x1b[2J\n\xff", Q4_0, {32, 2}}};
    write_gguf("caf\xc3\xa9 \xe9", (struct test_file){TENSORS(tensors), .architecture = "\a"});
    assert_int_equal(qtune("inspect caf*"), 0);
    assert_null(strpbrk(out, "\x1b\a\xff\xe9"));
    assert_non_null(strstr(out, "caf\xc3\xa9 "));
    assert_int_equal(qtune("inspect --json caf*"), 0);
    json_t *printed = json_loads(out, 0, NULL);
    assert_non_null(printed);
    json_decref(printed);
}

static void bad_models_get_one_line(void **state) {
    (void)state;
    static const char *const commands[] = {"inspect",        "inspect --json", "--model",
                                           "--json --model", "show --model",   "bench --model"};
    static const char *const models[][2] = {
        {"absent", "qtune: absent: No such file"},
        {"'two\nlines'", "lines: No such file"},
        {"page", "qtune: page: is an HTML page"},
        {".", "qtune: .: is a folder"},
        {"cut", "qtune: cut: is cut off: "},
        {"m-00003-of-00003.gguf", "qtune: m-00002-of-00003.gguf: shard 2 of 3 is missing"},
    };
    write_small_shards("m");
    write_gguf("cut", (struct test_file){TENSORS(small_model)});
    assert_int_equal(system("echo '<html>' >page && truncate -s -100 cut && rm m-00002*"), 0);
    for (size_t c = 0; c < QT_COUNT(commands); c++)
        for (size_t m = 0; m < QT_COUNT(models); m++) {
            char arguments[64];
            snprintf(arguments, sizeof arguments, "%s %s", commands[c], models[m][0]);
            assert_int_equal(qtune(arguments), 1);
            assert_string_equal(out, "");
            assert_non_null(strstr(err, models[m][1]));
            assert_string_equal(strchr(err, '\n'), "\n");
        }
    assert_int_equal(qtune("inspect"), 2);
    assert_int_equal(access("tuning.db", F_OK), -1);
}

static void nothing_to_tune(void **state) {
    (void)state;
    write_gguf("vocabulary", (struct test_file){0});
    const struct test_tensor floats[] = {{"a", F16, {32, 4}}, {"b", F32, {32}}};
    write_gguf("floats", (struct test_file){TENSORS(floats)});
    static const char *const cases[][2] = {
        {"inspect vocabulary", "nothing to tune: it holds no tensors"},
        {"--model vocabulary", "nothing to tune: it holds no tensors"},
        {"inspect floats", "nothing to tune: none of its tensors is quantized"},
        {"--model floats", "nothing to tune: none of its tensors is quantized"},
    };
    for (size_t i = 0; i < QT_COUNT(cases); i++) {
        assert_int_equal(qtune(cases[i][0]), 0);
        assert_non_null(strstr(out, cases[i][1]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(text),
        SCRATCH_TEST(json),
        SCRATCH_TEST(names_stay_text),
        SCRATCH_TEST(bad_models_get_one_line),
        SCRATCH_TEST(nothing_to_tune),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
