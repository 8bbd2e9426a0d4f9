// A program that loads a GGUF file as llama.cpp does without mmap: what the hook promises while it
// loads, and what every kind of reader finds once the originals have been given back.
#include "tests/dispatch/child.h"
#include "tests/dispatch/disguise.h"
#include "tests/dispatch/rig.h"

#include "variants/matmul/reference.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { K = 1024, M = 896, WEIGHTS = 2, DATA_AT = 160, ROOM = 2 << 20 };

// A pack saves the second more per byte. Their packs take 0.93 and 0.39 MiB.
static const enum qt_format_id formats[WEIGHTS] = {QT_Q8_0, QT_IQ2_XS};
static const char *const names[WEIGHTS] = {"blk.0.ffn_up.weight", "blk.1.ffn_up.weight"};
static char contents[WEIGHTS][ROOM];

static size_t bytes_of(int index) {
    return M * qt_row_bytes(formats[index], K);
}

static void put(FILE *file, uint64_t number, size_t bytes) {
    REQUIRE(fwrite(&number, bytes, 1, file) == 1);
}

static void write_model(uint64_t seed) {
    FILE *file = fopen("model.gguf", "w");
    REQUIRE(file && fputs("GGUF", file) >= 0);
    put(file, 3, 4);
    put(file, WEIGHTS, 8);
    put(file, 0, 8);
    for (int i = 0; i < WEIGHTS; i++) {
        put(file, strlen(names[i]), 8);
        fputs(names[i], file);
        put(file, 3, 4);
        put(file, K, 8);
        put(file, M, 8);
        put(file, 1, 8);
        put(file, (uint64_t)qt_formats[formats[i]].ggml_type, 4);
        put(file, (uint64_t)i * ROOM, 8);
        qt_random_weights(formats[i], &seed, contents[i], K * M);
    }
    REQUIRE(ftell(file) > DATA_AT - 32 && ftell(file) <= DATA_AT);
    REQUIRE(!fseek(file, DATA_AT, SEEK_SET) && fwrite(contents, sizeof contents, 1, file) == 1);
    REQUIRE(!fclose(file));
}

struct model {
    struct rig rig;
    context *context;
    struct ggml_backend_buffer *buffer;
    tensor *weights[WEIGHTS];
    const char *data[WEIGHTS]; // as the program saw it before the first graph
    bool repackable[WEIGHTS];
};

static bool may_repack(struct rig *rig, tensor *weight) {
    tensor *x = ggml_new_tensor_4d(rig->context, GGML_F32, K, 512, 1, 1);
    disguise.repacking = weight->buffer =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), 0);
    const bool supported = ggml_backend_dev_supports_op(ggml_backend_get_device(rig->cpu),
                                                        ggml_mul_mat(rig->context, weight, x));
    ggml_backend_buffer_free(weight->buffer);
    disguise.repacking = weight->buffer = NULL;
    return supported;
}

// Without data it is the load that --fit makes.
static void load(struct model *model, bool with_data) {
    rig_open(&model->rig, THREADS(2));
    const int file = open("model.gguf", O_RDONLY);
    model->context = ggml_init((struct ggml_init_params){1 << 16, NULL, true});
    for (int i = 0; i < WEIGHTS; i++) {
        model->weights[i] =
            ggml_new_tensor_4d(model->context, qt_formats[formats[i]].ggml_type, K, M, 1, 1);
        model->repackable[i] = may_repack(&model->rig, ggml_set_name(model->weights[i], names[i]));
    }
    struct ggml_backend_buffer_type *type = ggml_backend_cpu_buffer_type();
    model->buffer = with_data ? ggml_backend_alloc_ctx_tensors_from_buft(model->context, type)
                              : ggml_backend_buft_alloc_buffer(type, 0);
    ggml_backend_buffer_set_usage(model->buffer, GGML_USAGE_WEIGHTS);
    for (int i = 0; with_data && i < WEIGHTS; i++) {
        model->data[i] = model->weights[i]->data;
        REQUIRE(pread(file, model->weights[i]->data, bytes_of(i), DATA_AT + i * ROOM) ==
                (ssize_t)bytes_of(i));
    }
    close(file);
}

static void unload(struct model *model) {
    ggml_backend_buffer_free(model->buffer);
    ggml_free(model->context);
    rig_close(&model->rig);
}

// It reads no weight itself.
static tensor *multiply(struct model *model) {
    struct rig *rig = &model->rig;
    rig_new_graph(rig);
    rig_product(rig, model->weights[1], rig_input(rig, K, 1, 1, 1));
    tensor *first = rig_product(rig, model->weights[0], rig_input(rig, K, 1, 1, 1));
    rig_compute(rig);
    return first;
}

static int lines_with(const char *path, const char *part) {
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    int count = 0;
    for (char line[4400]; fgets(line, sizeof line, file);)
        count += strstr(line, part) != NULL;
    fclose(file);
    return count;
}

static int mappings_of_the_model(void) {
    return lines_with("/proc/self/maps", "model.gguf");
}

static bool is_intact(const struct model *model) {
    return !memcmp(model->data[0], contents[0], bytes_of(0)) &&
           !memcmp(model->data[1], contents[1], bytes_of(1));
}

static void start(struct model *model) {
    write_model(1);
    load(model, true);
    multiply(model);
    REQUIRE(mappings_of_the_model() > 0 && !is_resident(model->data[0] + bytes_of(0) / 2));
}

static void read_by_address(void) {
    struct model model;
    start(&model);
    REQUIRE(model.data[0] == model.weights[0]->data && is_intact(&model));
    REQUIRE(is_right(multiply(&model)));
    unload(&model);
    REQUIRE(!mappings_of_the_model());
}

static void read_by_the_kernel(void) {
    struct model model;
    start(&model);
    static char copy[ROOM];
    const int file = open("copy", O_RDWR | O_CREAT, 0600);
    REQUIRE(write(file, model.data[0], bytes_of(0)) == (ssize_t)bytes_of(0));
    REQUIRE(pread(file, copy, bytes_of(0), 0) > 0 && !memcmp(copy, contents[0], bytes_of(0)));
    unload(&model);
}

static void read_by_ggml(void) {
    struct model model;
    start(&model);
    static char copy[ROOM];
    ggml_backend_tensor_get(model.weights[0], copy, 0, bytes_of(0));
    REQUIRE(!memcmp(copy, contents[0], bytes_of(0)));
    unload(&model);
}

static void looked_up(void) {
    struct model model;
    start(&model);
    struct rig *rig = &model.rig;
    tensor *ids = rig_ids(rig, 40, 1, M), *rows[WEIGHTS];
    rig_new_graph(rig);
    for (int i = 0; i < WEIGHTS; i++)
        rows[i] = rig_add(rig, ggml_get_rows(rig->context, model.weights[i], ids));
    rig_compute(rig);
    for (int i = 0; i < WEIGHTS; i++)
        for (int j = 0; j < 40; j++) {
            const size_t offset = ((int32_t *)ids->data)[j] * model.weights[i]->nb[1];
            float expected[K];
            ggml_get_type_traits(model.weights[i]->type)
                ->to_float(contents[i] + offset, expected, K);
            REQUIRE(!memcmp((char *)rows[i]->data + j * rows[i]->nb[1], (char *)expected,
                            sizeof expected));
        }
    // The first came from its pack.
    for (size_t at = 1 << 16; at < bytes_of(0) - (1 << 16); at += 1 << 15)
        REQUIRE(!is_resident(model.data[0] + at));
    unload(&model);
}

static void every_reader_finds_the_weights(void **state) {
    (void)state;
    void (*const readers[])(void) = {read_by_address, read_by_the_kernel, read_by_ggml, looked_up};
    for (size_t i = 0; i < QT_COUNT(readers); i++) {
        RUN(readers[i], PACKED);
        assert_non_null(strstr(child_log(), "2 weights packed"));
        assert_null(strstr(child_log(), "beside their originals"));
    }
}

static void overwrite_the_file(void) {
    const int file = open("model.gguf", O_WRONLY | O_TRUNC);
    REQUIRE(file >= 0 && !ftruncate(file, ROOM / 4) && !close(file));
}

static void file_overwritten(void) {
    struct model model;
    start(&model);
    overwrite_the_file();
    REQUIRE(is_intact(&model) && is_right(multiply(&model)) && !mappings_of_the_model());
    unload(&model);
}

static void file_removed(void) {
    struct model model;
    start(&model);
    REQUIRE(!unlink("model.gguf") && is_intact(&model));
    unload(&model);
}

// The parent has let go of the file by the time that the child's copy needs protecting.
static void file_overwritten_after_a_fork(void) {
    struct model model;
    start(&model);
    int go[2], status;
    REQUIRE(!pipe(go));
    const pid_t child = fork();
    if (!child)
        _exit(read(go[0], &(char){0}, 1) == 1 && is_intact(&model) ? 0 : 1);
    unload(&model);
    overwrite_the_file();
    REQUIRE(write(go[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
}

static void file_touched(void) {
    struct model model;
    start(&model);
    const int file = open("model.gguf", O_WRONLY);
    REQUIRE(file >= 0 && !mappings_of_the_model() && !close(file));
    while (mappings_of_the_model() < WEIGHTS)
        usleep(20000);
    REQUIRE(is_intact(&model) && is_right(multiply(&model)));
    overwrite_the_file();
    REQUIRE(is_intact(&model));
    unload(&model);
}

static bool is_readable(const char *address) {
    int ends[2];
    REQUIRE(!pipe(ends));
    const bool readable = write(ends[1], address, 1) == 1;
    close(ends[0]), close(ends[1]);
    return readable;
}

// This does what the kernel does to a process that has been stopped for 45 seconds.
static void file_rewritten_past_the_lease(void) {
    struct model model;
    start(&model);
    struct rig *rig = &model.rig;
    tensor *y = multiply(&model);
    static float before[M];
    memcpy(before, y->data, sizeof before);
    int lease = 0;
    while (fcntl(lease, F_GETLEASE) != F_RDLCK)
        REQUIRE(++lease < 1024);
    struct f_owner_ex watcher;
    REQUIRE(!fcntl(lease, F_GETOWN_EX, &watcher) && !fcntl(lease, F_SETLEASE, F_UNLCK));
    usleep(20000); // a file's time moves in ticks
    write_model(2);
    REQUIRE(!syscall(SYS_tgkill, getpid(), watcher.pid, SIGURG));
    for (int i = 0; i < WEIGHTS; i++)
        while (is_readable(model.data[i] + bytes_of(i) / 2))
            usleep(20000);
    rig_compute(rig);
    REQUIRE(!memcmp((char *)before, y->data, sizeof before));
    unload(&model);
}

static void the_file_may_change(void **state) {
    (void)state;
    RUN(file_overwritten, PACKED);
    RUN(file_removed, PACKED);
    RUN(file_overwritten_after_a_fork, PACKED);
    RUN(file_touched, PACKED);
    RUN(file_rewritten_past_the_lease, PACKED);
    assert_non_null(strstr(child_log(), "was rewritten"));
}

static void written_through_ggml(void) {
    struct model model;
    start(&model);
    const size_t half = bytes_of(0) / 2;
    memcpy(contents[0], contents[0] + half, half);
    ggml_backend_tensor_set(model.weights[0], contents[0], 0, half);
    REQUIRE(is_right(multiply(&model)) && is_intact(&model));
    overwrite_the_file();
    REQUIRE(is_intact(&model));
    unload(&model);
}

static void a_weight_may_change(void **state) {
    (void)state;
    RUN(written_through_ggml, PACKED);
}

static void file_open_for_writing(void) {
    struct model model;
    write_model(1);
    load(&model, true);
    const int file = open("model.gguf", O_WRONLY);
    multiply(&model);
    REQUIRE(!ftruncate(file, 0) && !mappings_of_the_model() && is_intact(&model));
    unload(&model);
}

static void edited_after_loading(void) {
    struct model model;
    write_model(1);
    load(&model, true);
    for (int i = 0; i < WEIGHTS; i++)
        ((char *)model.weights[i]->data)[bytes_of(i) / 2 + 5] = ++contents[i][bytes_of(i) / 2 + 5];
    multiply(&model);
    REQUIRE(!mappings_of_the_model() && is_intact(&model));
    unload(&model);
}

static void an_original_that_is_not_assured_is_kept_and_charged(void **state) {
    (void)state;
    void (*const scenarios[])(void) = {file_open_for_writing, edited_after_loading};
    for (size_t i = 0; i < QT_COUNT(scenarios); i++) {
        RUN(scenarios[i], PACKED);
        assert_non_null(strstr(child_log(), "2 of them beside their originals"));
    }
    RUN(read_by_ggml, PACKED, "QTUNE_PACK_MB=2");
    assert_int_equal(counted("refused_packs"), 0);
    RUN(edited_after_loading, PACKED, "QTUNE_PACK_MB=2");
    assert_int_equal(counted("refused_packs"), 1);
    assert_non_null(strstr(child_log(), "the budget of 2 MiB (QTUNE_PACK_MB)"));
}

// These ask nothing of QTUNE_VARIANT, since a forced variant keeps every weight from ggml.
#define UNFORCED "QTUNE_VARIANT="

static bool gets(int repackable_first, int repackable_second, struct model *model, bool with_data) {
    load(model, with_data);
    return model->repackable[0] == repackable_first && model->repackable[1] == repackable_second;
}

static void room_for_none(void) {
    struct model model;
    write_model(1);
    REQUIRE(gets(true, true, &model, true));
    unload(&model);
}

// The first to be asked about would fit by itself.
static void room_for_the_better(void) {
    struct model model;
    write_model(1);
    REQUIRE(gets(true, false, &model, true));
    unload(&model);
}

static void room_for_one_model(void) {
    struct model fitted, first, second;
    write_model(1);
    REQUIRE(gets(false, false, &fitted, false));
    REQUIRE(gets(false, false, &first, true));
    REQUIRE(gets(true, false, &second, true)); // the first has a promise
    unload(&second);
    multiply(&first);
    REQUIRE(gets(true, false, &second, true)); // and now its packs
    unload(&second);
    unload(&first);
    REQUIRE(gets(false, false, &first, true));
    unload(&first); // a promise ends with its model
    REQUIRE(gets(false, false, &first, true));
    unload(&first);
    unload(&fitted);
}

static void ggml_repacks_what_will_get_no_pack(void **state) {
    (void)state;
    RUN(room_for_none, UNFORCED, "QTUNE_PACK_MB=0");
    RUN(room_for_the_better, UNFORCED, "QTUNE_PACK_MB=1");
    RUN(room_for_one_model, UNFORCED, "QTUNE_PACK_MB=2");
    assert_int_equal(counted("refused_packs"), 0);
    assert_true(counted("packed_bytes") > (int64_t)(bytes_of(0) + bytes_of(1)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_reader_finds_the_weights),
        cmocka_unit_test(the_file_may_change),
        cmocka_unit_test(a_weight_may_change),
        cmocka_unit_test(an_original_that_is_not_assured_is_kept_and_charged),
        cmocka_unit_test(ggml_repacks_what_will_get_no_pack),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
