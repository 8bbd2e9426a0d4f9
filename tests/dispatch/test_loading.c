// This program holds the hook and no ggml. It loads one later, as Python's ctypes does.
#include "tests/dispatch/child.h"
#include "tests/dispatch/ggml.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef void multiply_fn(bool expect_taken);

static void *load(const char *path, int scope) {
    void *library = dlopen(path, RTLD_NOW | scope);
    if (!library)
        fprintf(stderr, "%s\n", dlerror());
    REQUIRE(library);
    return library;
}

static multiply_fn *load_plugin(int scope) {
    return dlsym(load(QT_PLUGIN, scope), "multiply_once");
}

static void replace(char *bytes, size_t size, const char *old, const char *new, size_t length) {
    for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), old, length));
         at += length)
        memcpy(at, new, length);
}

// A copy under other library names, which the loader therefore keeps apart from the original.
static void *load_copy(const char *path, const char *copy, bool unknown) {
    struct stat status;
    FILE *in = fopen(path, "r"), *out = fopen(copy, "w");
    REQUIRE(in && out && !stat(path, &status));
    const size_t size = (size_t)status.st_size;
    char *bytes = malloc(size);
    REQUIRE(bytes && fread(bytes, 1, size, in) == size);
    replace(bytes, size, "libggml-", "libggmL-", strlen("libggml-"));
    if (unknown)
        replace(bytes, size, "MUL_MAT_ID", "MUL_MAT_XY", sizeof "MUL_MAT_ID");
    REQUIRE(fwrite(bytes, 1, size, out) == size && !fclose(in) && !fclose(out));
    free(bytes);
    return load(copy, RTLD_LOCAL);
}

static multiply_fn *load_second_ggml(bool unknown) {
    load_copy(QT_GGML_BASE, "./base.so", unknown);
    load_copy(QT_GGML_CPU, "./cpu.so", unknown);
    return dlsym(load_copy(QT_PLUGIN, "./plugin.so", unknown), "multiply_once");
}

static void without_ggml(void) {
    REQUIRE(ggml_backend_graph_compute(NULL, NULL) == GGML_STATUS_FAILED);
    ggml_backend_buffer_free(NULL);
    REQUIRE(!dlerror());
}

static void does_and_says_nothing_without_ggml(void **state) {
    (void)state;
    RUN(without_ggml, "QTUNE_LOG=2", "QTUNE_PACK_MB=bad");
    assert_string_equal(child_log(), "");
    assert_false(child_wrote_stats());
}

static void local_ggml(void) {
    without_ggml();
    load_plugin(RTLD_LOCAL)(true);
    REQUIRE(!dlsym(RTLD_DEFAULT, "ggml_init"));
}

static void global_ggml(void) {
    load_plugin(RTLD_GLOBAL)(true);
}

// As with GGML_BACKEND_DL, the CPU backend is in no scope but its own. It ends a plan's computation
// with a tail call, which then seems to come from here.
static void local_cpu_backend(void) {
    void *base = load(QT_GGML_BASE, RTLD_GLOBAL), *plugin = load(QT_PLUGIN, RTLD_LOCAL);
    load_plugin(RTLD_LOCAL)(true);
    struct ggml_backend *(*start)(void) = dlsym(plugin, "ggml_backend_cpu_init");
    void *(*new_plan)(void *, void *) = dlsym(base, "ggml_backend_graph_plan_create");
    int (*compute)(void *, void *) = dlsym(base, "ggml_backend_graph_plan_compute");
    const struct qt_ggml ggml = {.init = dlsym(base, "ggml_init"),
                                 .new_graph_custom = dlsym(base, "ggml_new_graph_custom")};
    static void *volatile held[3]; // so that a leak checker finds them
    held[0] = ggml.init((struct ggml_init_params){.mem_size = 1 << 16});
    held[1] = start();
    held[2] = new_plan(held[1], ggml.new_graph_custom(held[0], 1, false));
    REQUIRE(compute(held[1], held[2]) == 0);
}

static void finds_a_ggml_that_is_loaded_later(void **state) {
    (void)state;
    RUN(local_ggml, AS_USUAL);
    assert_int_equal(counted("taken"), 1);
    RUN(global_ggml, AS_USUAL);
    assert_int_equal(counted("taken"), 1);
    RUN(local_cpu_backend, AS_USUAL);
    assert_int_equal(counted("taken"), 1);
}

// A call from here looks like a tail call from a library that this program called.
static void call_from_outside(void) {
    void *plugin = load(QT_PLUGIN, RTLD_LOCAL);
    __typeof__(ggml_backend_cpu_reg) *cpu_reg = dlsym(plugin, "ggml_backend_cpu_reg");
    REQUIRE(ggml_backend_reg_get_proc_address(cpu_reg(), "ggml_backend_set_abort_callback"));
}

static void passes_on_a_tail_call(void **state) {
    (void)state;
    RUN(call_from_outside, AS_USUAL);
    assert_string_equal(child_log(), "");
}

static void two_copies(bool unknown) {
    multiply_fn *first = load_plugin(RTLD_LOCAL), *second = load_second_ggml(unknown);
    load_plugin(RTLD_GLOBAL); // too late to matter to the second
    for (int round = 0; round < 2; round++) {
        first(true);
        second(!unknown);
    }
}

static void two_known_copies(void) {
    two_copies(false);
}

static void a_known_and_an_unknown_copy(void) {
    two_copies(true);
}

static void tells_two_copies_apart(void **state) {
    (void)state;
    RUN(two_known_copies, AS_USUAL);
    assert_int_equal(counted("taken"), 4);
    RUN(a_known_and_an_unknown_copy, AS_USUAL);
    assert_int_equal(counted("taken"), 2);
    assert_int_equal(counted("handed_off"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(does_and_says_nothing_without_ggml),
        cmocka_unit_test(finds_a_ggml_that_is_loaded_later),
        cmocka_unit_test(passes_on_a_tail_call),
        cmocka_unit_test(tells_two_copies_apart),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
