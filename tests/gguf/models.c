// Models as people have them read the same as a clean file.
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gguf/checks.h"

#define SMALL TENSORS(small_model), .experts_used = 2

static const char small[] = "Q8_0 3x576 2 of 4: 1 in 7344\n"
                            "Q6_K 10x256: 1 in 2100\n"
                            "Q4_K 6x256: 2 in 1728\n"
                            "Q4_0 5x96: 1 in 270\n"
                            "float F32: 2 in 2048\n"
                            "not-multiplied Q4_K: 1 in 1440\n";

static void assert_written_reads_as(struct test_file file, const char *expected) {
    write_gguf("model.gguf", file);
    assert_reads_as("model.gguf", expected);
}

static struct qt_model read_model(const char *path) {
    struct qt_model model;
    struct qt_model_error error;
    if (!qt_model_read(&model, &path, 1, &error))
        fail_msg("%s", error.text);
    return model;
}

// Q4_K 6x256 of the small model, read past its last row.
static void assert_small_rows(const char *path) {
    struct qt_model model = read_model(path);
    struct qt_model_error error;
    uint8_t rows[14 * 144];
    assert_string_equal(model.groups[2].name, "blk.0.attn_q.weight");
    assert_true(qt_model_read_rows(&model.groups[2], 14, rows, &error));
    for (size_t i = 0; i < sizeof rows; i++)
        assert_int_equal(rows[i], weight_byte("blk.0.attn_q.weight", i % 864));
    qt_model_free(&model);
}

static void versions_and_alignments(void **state) {
    (void)state;
    static const uint32_t alignments[] = {0, 1, 2, 8, 24, 32, 64, 4096, 1 << 20};
    for (uint32_t version = 2; version <= 3; version++)
        for (size_t i = 0; i < 2 * QT_COUNT(alignments); i++) {
            assert_written_reads_as((struct test_file){SMALL, .version = version,
                                                       .alignment = alignments[i / 2],
                                                       .unpadded = i % 2},
                                    small);
            assert_small_rows("model.gguf");
        }
}

static void odd_paths_and_links(void **state) {
    (void)state;
    static const char *const names[] = {"sha256-6a0746a1ec1aef3e7ec5",
                                        "mod\xc3\xa8le n\xc2\xb0 1.GGUF", "latin-1 \xe9.gguf",
                                        "%s%n.gguf", "a-00001-of-00002.gguf"};
    for (size_t i = 0; i < QT_COUNT(names); i++) {
        write_gguf(names[i], (struct test_file){SMALL});
        assert_reads_as(names[i], small);
        assert_int_equal(symlink(names[i], "link"), 0);
        assert_reads_as("link", small);
        unlink("link");
    }
}

static void any_shard_gives_the_model(void **state) {
    (void)state;
    const char *const paths[] = {"\xc3\xa9 %d-00001-of-00003.gguf",
                                 "\xc3\xa9 %d-00002-of-00003.gguf",
                                 "\xc3\xa9 %d-00003-of-00003.gguf"};
    write_small_shards("\xc3\xa9 %d");
    for (int i = 0; i < 3; i++) {
        assert_reads_as(paths[i], small);
        assert_small_rows(paths[i]);
    }
    assert_models_read_as(paths, 3, small); // as a shell's *.gguf gives them

    struct qt_model model = read_model(paths[2]);
    assert_int_equal(model.file_count, 3);
    for (int i = 0; i < 3; i++) {
        assert_string_equal(model.files[i].path, paths[i]);
        assert_string_equal(model.files[i].architecture, "llama");
        assert_int_equal(model.files[i].shard, i + 1);
    }
    qt_model_free(&model);
}

static void shards_behind_links(void **state) {
    (void)state;
    assert_int_equal(mkdir("store", 0700), 0);
    write_small_shards("store/m");
    static const char *const links[] = {"current.gguf", "m-00002-of-00003.gguf"};
    for (size_t i = 0; i < QT_COUNT(links); i++) {
        assert_int_equal(symlink("store/m-00002-of-00003.gguf", links[i]), 0);
        assert_reads_as(links[i], small);
    }
    // Hugging Face's cache: only the links have the names.
    for (int i = 1; i <= 3; i++) {
        char shard[64], blob[64], link[64];
        snprintf(shard, sizeof shard, "store/m-%05d-of-00003.gguf", i);
        snprintf(blob, sizeof blob, "store/%d", i);
        snprintf(link, sizeof link, "hub-%05d-of-00003.gguf", i);
        assert_int_equal(rename(shard, blob) | symlink(blob, link), 0);
    }
    assert_reads_as("hub-00003-of-00003.gguf", small);
}

static void merged_shards_are_one_file(void **state) {
    (void)state;
    assert_written_reads_as((struct test_file){SMALL, .shard = 1, .model_tensors = 8}, small);
}

static void several_models_merge(void **state) {
    (void)state;
    const struct test_tensor other[] = {{"blk.0.attn_k.weight", Q4_K, {256, 6}},
                                        {"blk.0.ffn_up_exps.weight", Q8_0, {576, 3, 8}},
                                        {"blk.0.ffn_up_shexp.weight", Q8_0, {576, 3}}};
    write_gguf("a", (struct test_file){SMALL});
    write_gguf("b", (struct test_file){TENSORS(other), .experts_used = 1});
    assert_int_equal(symlink("a", "c"), 0);
    static const char *const paths[] = {"a", "b", "c", "b"};
    for (int first = 0; first < 2; first++)
        assert_models_read_as(paths + first, 3,
                              "Q8_0 3x576 1 of 8: 2 in 22032\n"
                              "Q4_K 6x256: 3 in 2592\n"
                              "Q6_K 10x256: 1 in 2100\n"
                              "Q8_0 3x576: 1 in 1836\n"
                              "Q4_0 5x96: 1 in 270\n"
                              "float F32: 2 in 2048\n"
                              "not-multiplied Q4_K: 1 in 1440\n");
}

static void embeddings_are_multiplied_only_if_tied(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"token_embd.weight", Q8_0, {32, 100}},
                                          {"per_layer_token_embd.weight", Q4_0, {64, 100}},
                                          {"blk.0.attn_output.weight", Q8_0, {32, 32}}};
    assert_written_reads_as((struct test_file){TENSORS(tensors), .architecture = "gemma3n"},
                            "Q8_0 100x32: 1 in 3400\n"
                            "Q8_0 32x32: 1 in 1088\n"
                            "not-multiplied Q4_0: 1 in 3600\n");
    assert_written_reads_as((struct test_file){TENSORS(tensors), .architecture = "nomic-bert"},
                            "Q8_0 32x32: 1 in 1088\n"
                            "not-multiplied Q4_0: 1 in 3600\n"
                            "not-multiplied Q8_0: 1 in 3400\n");
}

static void mmproj(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"v.patch_embd.weight", F16, {14, 14, 3, 8}},
                                          {"v.position_embd.weight", Q8_0, {1152, 4}},
                                          {"v.blk.0.attn_q.weight", Q8_0, {1152, 8}},
                                          {"v.blk.0.ffn_down.weight", F16, {4304, 2}},
                                          {"mm.0.weight", Q8_0, {1152, 8}}};
    assert_written_reads_as((struct test_file){TENSORS(tensors), .architecture = "clip"},
                            "Q8_0 8x1152: 2 in 19584\n"
                            "float F16: 2 in 26624\n"
                            "not-multiplied Q8_0: 1 in 4896\n");
}

static void heads_are_not_experts(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"blk.0.attn_k_b.weight", Q8_0, {128, 4, 16}},
                                          {"blk.0.ffn_down_chexps.weight", Q8_0, {128, 4, 2}}};
    assert_written_reads_as((struct test_file){TENSORS(tensors), .experts_used = 8},
                            "Q8_0 4x128: 1 in 8704\n"
                            "Q8_0 4x128 2 of 2: 1 in 1088\n");
    struct qt_model model = read_model("model.gguf");
    assert_int_equal(model.groups[0].matrices, 16);
    qt_model_free(&model);
}

static void both_layouts_of_type_42(void **state) {
    (void)state;
    const struct {
        struct test_type type;
        const char *one, *two;
    } cases[] = {{Q2_0, "Q2_0 64x256: 1 in 4608\n", "Q2_0 64x256: 2 in 9216\n"},
                 {OLD_PQ2_0, "PQ2_0 64x256: 1 in 4352\n", "PQ2_0 64x256: 2 in 8704\n"},
                 {PQ2_0, "PQ2_0 64x256: 1 in 4352\n", "PQ2_0 64x256: 2 in 8704\n"}};
    for (size_t i = 0; i < QT_COUNT(cases); i++) {
        const struct test_tensor tensors[] = {{"a", cases[i].type, {256, 64}},
                                              {"b", cases[i].type, {256, 64}}};
        assert_written_reads_as((struct test_file){TENSORS(tensors)}, cases[i].two);
        // Only the end of the file tells.
        assert_written_reads_as((struct test_file){.tensors = tensors, .tensor_count = 1},
                                cases[i].one);
    }
    // Padding hides the first tensor's layout, so it follows the second.
    const struct test_tensor padded[] = {{"a", OLD_PQ2_0, {128, 2}}, {"b", OLD_PQ2_0, {256, 64}}};
    assert_written_reads_as((struct test_file){TENSORS(padded)},
                            "PQ2_0 64x256: 1 in 4352\nPQ2_0 2x128: 1 in 68\n");
    const struct test_tensor short_rows[] = {{"a", Q2_0, {192, 2}}};
    assert_written_reads_as((struct test_file){TENSORS(short_rows)}, "Q2_0 2x192: 1 in 108\n");
}

static void unknown_types_are_left(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {
        {"ik", IQ4_K, {256, 8}},
        {"retired", {31, 32, 18}, {256, 8}},
        {"ik's old IQ2_TN", {142, 256, 66}, {256, 16}},
        {"a fork's 42", {42, 32, 14}, {256, 8}},
        {"known", Q4_0, {256, 8}},
        {"half", BF16, {256, 8}},
        {"newer", {4000000000, 32, 20}, {256, 8}},
    };
    assert_written_reads_as((struct test_file){TENSORS(tensors)},
                            "Q4_0 8x256: 1 in 1152\n"
                            "float BF16: 1 in 4096\n"
                            "unknown-type type 31: 1 in 1152\n"
                            "unknown-type type 42: 1 in 896\n"
                            "unknown-type type 139: 1 in 1152\n"
                            "unknown-type type 142: 1 in 1056\n"
                            "unknown-type type 4000000000: 1 in 1280\n");
}

static void assert_empty_because(struct test_file file, const char *why) {
    write_gguf("model.gguf", file);
    struct qt_model model = read_model("model.gguf");
    assert_int_equal(model.group_count, 0);
    assert_non_null(strstr(qt_model_why_empty(&model), why));
    qt_model_free(&model);
}

static void nothing_to_tune(void **state) {
    (void)state;
    const struct test_tensor floats[] = {{"a", F16, {32, 4}}, {"b", F32, {32}}};
    const struct test_tensor unknown[] = {{"a", IQ4_K, {256, 4}}, {"b", F32, {32}}};
    assert_empty_because((struct test_file){.unpadded = true}, "vocabulary");
    assert_empty_because((struct test_file){TENSORS(floats)}, "large enough");
    assert_empty_because((struct test_file){TENSORS(unknown)}, "kernels");
}

static void sizes_past_32_bits(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"blk.0.ffn_up_exps.weight", Q8_0, {7168, 2048, 384}},
                                          {"deep", Q4_0, {1 << 25, 2}},
                                          {"blk.0.attn_q.weight", Q4_0, {32, 2}}};
    assert_written_reads_as((struct test_file){TENSORS(tensors), .experts_used = 8, .sparse = true},
                            "Q8_0 2048x7168 8 of 384: 1 in 5989466112\n"
                            "Q4_0 2x32: 1 in 36\n"
                            "too-deep Q4_0: 1 in 37748736\n");
}

static void rare_but_valid_headers(void **state) {
    (void)state;
    FILE *out = start_gguf("model.gguf", 3, 2, 2);
    put_key(out, "nested", GGUF_ARRAY);
    put_array_start(out, GGUF_ARRAY, 2);
    put_array_start(out, GGUF_STRING, 1);
    put_string(out, "text");
    put_array_start(out, GGUF_U32, 0);
    put_key(out, "moe.expert_used_count", GGUF_ARRAY); // by layer
    put_array_start(out, GGUF_I32, 2);
    put_u32(out, 3);
    put_u32(out, 3);
    put_tensor(out, &(struct test_tensor){"listed_first", Q8_0, {32, 2}}, 512);
    put_tensor(out, &(struct test_tensor){"ffn_up_exps.weight", Q4_0, {32, 2, 4}}, 0);
    end_gguf(out, 4096);
    assert_reads_as("model.gguf", "Q4_0 2x32 3 of 4: 1 in 144\nQ8_0 2x32: 1 in 68\n");
}

static void rows_of_a_file_that_shrank(void **state) {
    (void)state;
    long header = write_gguf("model.gguf", (struct test_file){SMALL});
    struct qt_model model = read_model("model.gguf");
    struct qt_model_error error;
    uint8_t row[144];
    assert_int_equal(truncate("model.gguf", header), 0);
    assert_false(qt_model_read_rows(&model.groups[2], 1, row, &error));
    assert_non_null(strstr(error.text, "model.gguf: has shrunk"));
    qt_model_free(&model);
}

static void recurrent_layers(void **state) {
    (void)state;
    const struct test_tensor tensors[] = {{"blk.0.ssm_conv1d.weight", F32, {4, 96}},
                                          {"blk.1.ssm_conv1d_q.weight", F32, {4, 1, 96}},
                                          {"blk.2.shortconv.conv.weight", F32, {3, 64}},
                                          {"blk.0.ssm_norm.weight", F32, {32}},
                                          {"blk.0.ssm_a", F32, {6}},
                                          {"blk.0.ssm_dt.bias", F32, {6}},
                                          {"blk.0.ssm_out.weight", Q8_0, {192, 64}},
                                          {"blk.0.ssm_beta.weight", Q8_0, {64, 6}},
                                          {"blk.1.ssm_ba.weight", Q8_0, {64, 12}}};
    // Without the betas, this is a Mamba.
    for (int betas = 0; betas <= 2; betas += 2) {
        write_gguf("model.gguf", (struct test_file){.tensors = tensors, .tensor_count = 7 + betas});
        struct qt_model model = read_model("model.gguf");
        assert_int_equal(model.convolution_count, 2);
        assert_memory_equal(model.convolutions,
                            ((struct qt_model_convolution[]){{96, 4, 2}, {64, 3, 1}}),
                            2 * sizeof *model.convolutions);
        assert_int_equal(model.delta_net_count, betas / 2);
        const struct qt_model_delta_net *net = model.delta_nets;
        assert_true(!betas || (net->size == 32 && net->heads == 6 && net->layers == 2 &&
                               !net->has_channel_gates));
        qt_model_free(&model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(versions_and_alignments),
        SCRATCH_TEST(odd_paths_and_links),
        SCRATCH_TEST(any_shard_gives_the_model),
        SCRATCH_TEST(shards_behind_links),
        SCRATCH_TEST(merged_shards_are_one_file),
        SCRATCH_TEST(several_models_merge),
        SCRATCH_TEST(embeddings_are_multiplied_only_if_tied),
        SCRATCH_TEST(mmproj),
        SCRATCH_TEST(heads_are_not_experts),
        SCRATCH_TEST(recurrent_layers),
        SCRATCH_TEST(both_layouts_of_type_42),
        SCRATCH_TEST(unknown_types_are_left),
        SCRATCH_TEST(nothing_to_tune),
        SCRATCH_TEST(sizes_past_32_bits),
        SCRATCH_TEST(rare_but_valid_headers),
        SCRATCH_TEST(rows_of_a_file_that_shrank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
