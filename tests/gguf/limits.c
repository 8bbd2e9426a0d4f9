// Headers at the stated limits are read, and those past them refused, all within 64 MB.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/gguf/checks.h"
#include "tuner/gguf/limits.h"

#define HUGE_FILE (1ULL << 33) // a hole: what a header claims is there, and reads as zeros

static void assert_past_limit(FILE *out, const char *what) {
    end_gguf(out, HUGE_FILE);
    assert_refused("model.gguf", what);
    assert_refused("model.gguf", "past the limit");
}

static FILE *start(uint64_t tensors, uint64_t keys) {
    return start_gguf("model.gguf", 3, tensors, keys);
}

static FILE *start_value(uint32_t type) {
    FILE *out = start(0, 1);
    put_key(out, "key", type);
    return out;
}

static void counts_and_lengths(void **state) {
    (void)state;
    for (int extreme = 0; extreme < 2; extreme++) {
        uint64_t all = extreme ? UINT64_MAX : 0;
        assert_past_limit(start(all | (QT_GGUF_MAX_TENSORS + 1), 0), "number of tensors");
        assert_past_limit(start(0, all | (QT_GGUF_MAX_KEYS + 1)), "number of keys");

        FILE *out = start(0, 1);
        put_u64(out, all | (QT_GGUF_MAX_KEY_LENGTH + 1));
        assert_past_limit(out, "key's length");

        out = start_value(GGUF_STRING);
        put_u64(out, all | QT_GGUF_MAX_HEADER);
        assert_past_limit(out, "header's size");

        out = start_value(GGUF_ARRAY);
        put_array_start(out, GGUF_U32, all | (QT_GGUF_MAX_ARRAY + 1));
        assert_past_limit(out, "array's length");

        out = start(1, 0);
        put_u64(out, all | (QT_GGUF_MAX_NAME_LENGTH + 1));
        assert_past_limit(out, "tensor's name");
    }
    write_gguf("model.gguf", (struct test_file){.shard = 1, .shards = QT_GGUF_MAX_SHARDS + 1});
    assert_refused("model.gguf", "number of shards");
    write_gguf("model.gguf", (struct test_file){.shard = 3, .shards = 2});
    assert_refused("model.gguf", "shard's index");
}

// The most work that a file can ask for: empty strings up to the header's limit.
static void endless_strings(void **state) {
    (void)state;
    FILE *out = start_value(GGUF_ARRAY);
    put_array_start(out, GGUF_STRING, QT_GGUF_MAX_ARRAY);
    end_gguf(out, HUGE_FILE);
    assert_refused("model.gguf", "header's size");
}

static void nested_arrays(void **state) {
    (void)state;
    FILE *out = start_value(GGUF_ARRAY);
    for (int i = 0; i < QT_GGUF_MAX_NESTING; i++)
        put_array_start(out, GGUF_ARRAY, 1);
    assert_past_limit(out, "nesting");
}

static void sizes_that_overflow(void **state) {
    (void)state;
    const struct {
        struct test_tensor tensor;
        uint64_t offset;
        const char *what;
    } cases[] = {
        {{"a", Q8_0, {1ULL << 63, 2}}, 0, "tensor's dimension"},
        {{"a", Q8_0, {1ULL << 32, 1ULL << 32}}, 0, "number of weights"}, // wraps to 0
        {{"a", F32, {1 << 16, 1 << 16, 1 << 16, 2}}, 0, "number of weights"},
        {{"a", F32, {32}}, UINT64_MAX - 31, "offset"},
    };
    for (size_t i = 0; i < QT_COUNT(cases); i++) {
        FILE *out = start(1, 0);
        put_tensor(out, &cases[i].tensor, cases[i].offset);
        assert_past_limit(out, cases[i].what);
    }
    FILE *out = start(1, 0);
    put_string(out, "a");
    put_u32(out, QT_GGUF_MAX_DIMENSIONS + 1);
    assert_past_limit(out, "number of dimensions");
}

static void write_many(int tensors, int shapes, int types) {
    char name[QT_GGUF_MAX_NAME_LENGTH + 1] = "";
    memset(name, 'n', QT_GGUF_MAX_NAME_LENGTH);
    FILE *out = start(tensors, 0);
    uint64_t offset = 0;
    for (int i = 0; i < tensors; i++) {
        struct test_tensor tensor = {name, Q4_0, {32, 2 + i % shapes}};
        if (types > 1)
            tensor.type.id = 1000 + i % types;
        put_tensor(out, &tensor, offset);
        offset += tensor.shape[1] * 32;
    }
    end_gguf(out, HUGE_FILE);
}

static void most_tensors_and_shapes(void **state) {
    (void)state;
    write_many(QT_GGUF_MAX_TENSORS, QT_GGUF_MAX_SHAPES, 1);
    struct qt_model model;
    struct qt_model_error error;
    assert_true(qt_model_read(&model, (const char *[]){"model.gguf"}, 1, &error));
    assert_int_equal(model.group_count, QT_GGUF_MAX_SHAPES);
    assert_int_equal(model.groups[0].tensors, QT_GGUF_MAX_TENSORS / QT_GGUF_MAX_SHAPES);
    qt_model_free(&model);

    write_many(QT_GGUF_MAX_SHAPES + 1, QT_GGUF_MAX_SHAPES + 1, 1);
    assert_refused("model.gguf", "number of shapes");
    write_many(QT_GGUF_MAX_SHAPES + 1, 1, QT_GGUF_MAX_SHAPES + 1);
    assert_refused("model.gguf", "number of tensor types");
}

int main(void) {
#ifndef QT_SANITIZED // sanitizers reserve terabytes
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){64000000, 64000000}) != 0)
        return EXIT_FAILURE;
#endif
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(counts_and_lengths),      SCRATCH_TEST(endless_strings),
        SCRATCH_TEST(nested_arrays),           SCRATCH_TEST(sizes_that_overflow),
        SCRATCH_TEST(most_tensors_and_shapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
