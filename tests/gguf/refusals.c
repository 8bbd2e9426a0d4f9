// What is not a whole model gets one line with the file, the cause and what to do.
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gguf/checks.h"

#define BYTES(text) text, sizeof(text) - 1

static void other_kinds_of_file(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        const char *cause;
    } cases[] = {
        {BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n"),
         "git lfs pull"},
        {BYTES("<!DOCTYPE html>\n<html>"), "HTML page"},
        {BYTES("\xef\xbb\xbf\r\n  <html lang=\"en\">"), "HTML page"},
        {BYTES("\xb8\x37\0\0\0\0\0\0{\"__metadata__\":"), "safetensors"},
        {BYTES("<\x01\0\0\0\0\0\0{\"a\":"), "safetensors"}, // its length reads as '<'
        {BYTES("lmgg\0\x7d\0\0"), "old GGML"},
        {BYTES("lmgg\x99\xca\0\0\xdc\x05\0\0"), "whisper.cpp"},
        {BYTES("fmgg\1\0\0\0"), "old GGMF"},
        {BYTES("tjgg\3\0\0\0"), "old GGJT"},
        {BYTES("GGUF\1\0\0\0\1\0\0\0\1\0\0\0"), "GGUF v1"},
        {BYTES("GGUF\0\0\0\3\0\0\0\0\0\0\0\1"), "big-endian"},
        {BYTES("GGUF\4\0\0\0"), "GGUF v4"},
        {BYTES("PK\3\4\0\0\10\10"), "PyTorch"},
        {BYTES("\x1f\x8b\10\0"), "compressed"},
        {BYTES("\0\0\0\0\0\0\0\0\0\0\0\0"), "unfinished download"},
        {BYTES("{\"schemaVersion\":2,"), "ollama list"},
        {BYTES("Entry not found"), "not a GGUF file"},
        {BYTES("x"), "not a GGUF file"},
        {BYTES(""), "is empty"},
    };
    for (size_t i = 0; i < QT_COUNT(cases); i++) {
        FILE *out = fopen("model.gguf", "wb");
        fwrite(cases[i].bytes, 1, cases[i].size, out);
        end_gguf(out, 0);
        assert_refused("model.gguf", cases[i].cause);
    }
}

static void not_files(void **state) {
    (void)state;
    assert_int_equal(mkdir("folder", 0700) | mkfifo("pipe", 0600) | symlink("gone", "link"), 0);
    assert_refused("absent.gguf", "No such file");
    assert_refused("link", "No such file");
    assert_refused("folder", "is a folder");
    assert_refused("pipe", "is a pipe");
}

static void unreadable(void **state) {
    (void)state;
    write_gguf("model.gguf", (struct test_file){TENSORS(small_model)});
    assert_int_equal(chmod("model.gguf", 0), 0);
    bool is_root = geteuid() == 0; // who may read anything
    assert_true(!is_root || seteuid(65534) == 0);
    assert_refused("model.gguf", "Permission denied");
    assert_true(!is_root || seteuid(0) == 0);
}

static void cut_off_anywhere(void **state) {
    (void)state;
    long header =
        write_gguf("model.gguf", (struct test_file){TENSORS(small_model), .unpadded = true});
    struct stat whole;
    assert_int_equal(stat("model.gguf", &whole), 0);
    for (long size = whole.st_size - 1; size > 0; size -= size > header + 300 ? 97 : 1) {
        char cause[64] = "cut off inside its header";
        if (size >= header)
            snprintf(cause, sizeof cause, "cut off: %ld of its %ld bytes", whole.st_size - size,
                     whole.st_size);
        assert_int_equal(truncate("model.gguf", size), 0);
        assert_refused("model.gguf", cause);
    }
}

// Cut to just the size that the other layout of type 42 would have.
static void cut_off_is_not_another_layout(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"a", Q2_0, {256, 64}}, {"b", Q2_0, {256, 64}}};
    long header = write_gguf("model.gguf", (struct test_file){TENSORS(tensors), .alignment = 1});
    assert_int_equal(truncate("model.gguf", header + 4608 + 4352), 0);
    assert_refused("model.gguf", "cut off: 256 of");
}

static void cut_off_before_an_unknown_type(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"a", Q4_0, {256, 8}}, {"b", IQ4_K, {256, 8}}};
    long header = write_gguf("model.gguf", (struct test_file){TENSORS(tensors), .alignment = 1});
    assert_int_equal(truncate("model.gguf", header + 1000), 0);
    assert_refused("model.gguf", "cut off: at least 408 ");
}

static void faults_of_shards(void **state) {
    (void)state;
    const char *first = "m-00001-of-00003.gguf", *second = "m-00002-of-00003.gguf",
               *third = "m-00003-of-00003.gguf";
    write_small_shards("m");
    assert_int_equal(rename(second, "renamed.gguf"), 0);
    assert_blames(first, second, "shard 2 of 3 is missing");
    assert_blames(third, second, "shard 2 of 3 is missing");
    assert_refused("renamed.gguf", "rename it to end in -00002-of-00003.gguf");

    assert_int_equal(link(third, second), 0);
    assert_blames(first, second, "is not shard 2");
    unlink(second);

    write_gguf(second, (struct test_file){.shard = 2, .shards = 3, .model_tensors = 8});
    assert_refused(first, "hold 5 tensors, not the model's 8");

    write_small_shards("m");
    assert_int_equal(truncate(third, 1000), 0);
    assert_blames(first, third, "cut off");
}

static void damaged_headers(void **state) {
    (void)state;
    const struct test_tensor ragged[] = {{"ragged", Q4_K, {96, 8}}};
    write_gguf("model.gguf", (struct test_file){TENSORS(ragged)});
    assert_refused("model.gguf", "rows of ragged hold 96 weights");

    const struct test_tensor overlapping[] = {{"a", {8, 32, 18}, {256, 8}}, {"b", Q8_0, {256, 8}}};
    write_gguf("model.gguf", (struct test_file){TENSORS(overlapping)});
    assert_refused("model.gguf", "a and b overlap");

    write_gguf("model.gguf", (struct test_file){.alignment = 12});
    assert_refused("model.gguf", "alignment is 12");

    static const struct {
        uint32_t type;
        const char *cause;
    } values[] = {{GGUF_U32, "alignment is 0"}, {GGUF_F32, "not an integer"}, {13, "type is 13"}};
    for (size_t i = 0; i < QT_COUNT(values); i++) {
        FILE *out = start_gguf("model.gguf", 3, 0, 1);
        put_key(out, "general.alignment", values[i].type);
        end_gguf(out, 4096);
        assert_refused("model.gguf", values[i].cause);
    }
}

static void one_bad_model_fails_all(void **state) {
    (void)state;
    write_gguf("good", (struct test_file){TENSORS(small_model)});
    struct qt_model model;
    struct qt_model_error error;
    assert_false(qt_model_read(&model, (const char *[]){"good", "bad"}, 2, &error));
    assert_memory_equal(error.text, "bad: ", 5);
    assert_null(model.groups);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(other_kinds_of_file),
        SCRATCH_TEST(not_files),
        SCRATCH_TEST(unreadable),
        SCRATCH_TEST(cut_off_anywhere),
        SCRATCH_TEST(cut_off_is_not_another_layout),
        SCRATCH_TEST(cut_off_before_an_unknown_type),
        SCRATCH_TEST(faults_of_shards),
        SCRATCH_TEST(damaged_headers),
        SCRATCH_TEST(one_bad_model_fails_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
