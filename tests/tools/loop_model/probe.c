// Calls kernels between markers, so that an instruction trace can be cut into one piece per call.
//
//     loop_probe list                             the registry's kernels, one per line
//     loop_probe kernels (VARIANT FORMAT DEPTH COLUMNS)...    two pieces each: unpack, multiply
//     loop_probe ggml LIBRARY DEPTH FORMAT...     one piece each: ggml's vec_dot
//
// Operands are zeros: no kernel branches on its data.
#include "tests/tools/loop_model/marks.h"
#include "variants/matmul/variant.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 8192, OPERAND_BYTES = MAX_DEPTH * 64 * 4 };

static _Alignas(64) uint8_t weights[OPERAND_BYTES], panel[OPERAND_BYTES], columns[OPERAND_BYTES];
static _Alignas(64) float sums[QT_MAX_COLUMNS * QT_MAX_TILES * QT_TILE_ROWS];

static _Noreturn void fail(const char *what, const char *detail) {
    fprintf(stderr, "loop_probe: %s: %s\n", what, detail);
    exit(1);
}

static const struct qt_format *format_named(const char *name) {
    const int id = qt_format_named(name);
    if (id < 0)
        fail("unknown format", name);
    return &qt_formats[id];
}

static int depth_from(const char *text) {
    const int depth = atoi(text);
    if (depth <= 0 || depth > MAX_DEPTH || depth % QT_SUPERBLOCK)
        fail("not a usable depth", text);
    return depth;
}

static void list_kernels(void) {
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *v = qt_matmul_variant_at(i);
        for (int id = 0; id < QT_FORMAT_COUNT; id++) {
            const struct qt_kernel *k = &v->kernels[id];
            if (qt_matmul_variant_applies(v, id, ~0u))
                printf("%s %s %s %d %d %d\n", v->candidate.name, qt_formats[id].name,
                       qt_hold_name((enum qt_hold)v->layout), k->rows, k->columns,
                       k->unpack ? v->depth : 0);
        }
    }
}

static void call_kernel(char **request) {
    const struct qt_matmul_variant *variant = qt_matmul_variant_named(request[0]);
    const struct qt_format *f = format_named(request[1]);
    if (!variant || !qt_matmul_variant_applies(variant, f->id, ~0u))
        fail("no such kernel", request[0]);
    const struct qt_kernel *kernel = &variant->kernels[f->id];
    const struct qt_job job = {.format = f,
                               .tiles = {weights, weights, weights, weights},
                               .panel = panel,
                               .activations = columns,
                               .depth = depth_from(request[2]),
                               .columns = atoi(request[3]),
                               .first = !kernel->unpack,
                               .sums = sums};
    loop_probe_mark();
    if (kernel->unpack)
        kernel->unpack(&job);
    loop_probe_mark();
    loop_probe_mark();
    kernel->multiply(&job);
    loop_probe_mark();
}

// The start of ggml's struct ggml_type_traits_cpu.
struct cpu_traits {
    void *from_float;
    void (*vec_dot)(int, float *, size_t, const void *, size_t, const void *, size_t, int);
};

static void *symbol(void *library, const char *name) {
    void *address = dlsym(library, name);
    if (!address)
        fail("not in this ggml", name);
    return address;
}

// A format that this ggml lacks gets no piece, and no "has" line.
static void call_vec_dots(const char *path, int depth, char **names) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        fail("cannot load ggml", dlerror());
    const struct cpu_traits *(*traits_of)(int) = symbol(library, "ggml_get_type_traits_cpu");
    const char *(*name_of)(int) = symbol(library, "ggml_type_name");
    for (; *names; names++) {
        const struct qt_format *f = format_named(*names);
        // ggml does not check ids against the end of its table, and PQ2_0's is far past it.
        const char *name = f->id == QT_PQ2_0 ? NULL : name_of(f->ggml_type);
        if (!name || strcasecmp(name, f->name) != 0)
            continue;
        const struct cpu_traits traits = *traits_of(f->ggml_type);
        printf("has %s\n", f->name);
        loop_probe_mark();
        traits.vec_dot(depth, sums, 0, weights, 0, columns, 0, 1);
        loop_probe_mark();
    }
}

int main(int argc, char **argv) {
    const char *command = argc > 1 ? argv[1] : "";
    if (strcmp(command, "list") == 0) {
        list_kernels();
        return 0;
    }
    if (strcmp(command, "kernels") == 0) {
        for (int i = 2; i + 3 < argc; i += 4)
            call_kernel(argv + i);
    } else if (strcmp(command, "ggml") == 0 && argc > 3) {
        call_vec_dots(argv[2], depth_from(argv[3]), argv + 4);
    } else {
        fail("unknown command", command);
    }
    dl_iterate_phdr(print_module, NULL);
    return 0;
}
