#include "tuner/host/peer.h"

#include "db/text.h"
#include "kernels/compiler.h"
#include "tuner/host/search.h"

#include <ctype.h>
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *symbol(const struct qt_peer *peer, const char *name) {
    return dlsym(peer->library, name);
}

static void *proc_address(const struct qt_peer *peer, void *registry, const char *name) {
    return registry && peer->ggml.backend_reg_get_proc_address
               ? peer->ggml.backend_reg_get_proc_address(registry, name)
               : NULL;
}

static ggml_set_n_threads *cpu_thread_setter(const struct qt_peer *peer) {
    return peer->info.older_api
               ? symbol(peer, "ggml_backend_cpu_set_n_threads")
               : proc_address(peer, peer->cpu_registry, "ggml_backend_set_n_threads");
}

struct module {
    void *handle;
    int score; // its own word on how well it suits this CPU; 0: it cannot run
};

static void find_module(const char *beside, const char *kind, struct module *best) {
    char folder[PATH_MAX], pattern[128];
    snprintf(folder, sizeof folder, "%s", beside);
    snprintf(pattern, sizeof pattern,
             "{.,ggml-%s,ggml,ggml/*,backends*,../bin,../libexec}/libggml-%s{,-*}.so{,.?}", kind,
             kind);
    glob_t found;
    qt_search(dirname(folder), pattern, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        void *handle = dlopen(found.gl_pathv[i], RTLD_NOW);
        int (*rate)(void) = handle ? dlsym(handle, "ggml_backend_score") : NULL;
        const int score = rate ? rate() : handle != NULL;
        if (score > best->score)
            *best = (struct module){handle, score};
    }
    globfree(&found);
}

// Loads one kind of backend, whether llama.cpp links it or loads it as a module.
static void *load_registry(const struct qt_ggml_place *place, const char *kind) {
    struct module best = {0};
    find_module(place->library, kind, &best);
    if (!best.handle && *place->program)
        find_module(place->program, kind, &best);
    if (!best.handle)
        return NULL;
    char name[64];
    snprintf(name, sizeof name, "ggml_backend_%s_reg", kind);
    void *(*registry)(void) = dlsym(best.handle, "ggml_backend_init");
    if (!registry)
        registry = dlsym(best.handle, name);
    return registry ? registry() : NULL;
}

static void *first_device(const struct qt_peer *peer, void *registry) {
    void *(*device)(void *, size_t) = symbol(peer, "ggml_backend_reg_dev_get");
    size_t (*count)(void *) = symbol(peer, "ggml_backend_reg_dev_count");
    return registry && device && count && count(registry) ? device(registry, 0) : NULL;
}

static void start_devices(const struct qt_ggml_place *place, struct qt_peer *peer) {
    peer->cpu_registry = load_registry(place, "cpu");
    void *cpu = first_device(peer, peer->cpu_registry);
    if (!cpu)
        return;
    void *(*start)(void *, const char *) = symbol(peer, "ggml_backend_dev_init");
    peer->cpu = start(cpu, NULL);
    struct ggml_backend_buffer_type **(*extra_buffer_types)(void *) =
        proc_address(peer, peer->cpu_registry, "ggml_backend_dev_get_extra_bufts");
    if (extra_buffer_types)
        peer->extra_buffer_types = extra_buffer_types(cpu);
    peer->blas_registry = load_registry(place, "blas");
    void *blas = first_device(peer, peer->blas_registry);
    if (blas)
        peer->blas = start(blas, NULL);
}

static void start_older(struct qt_peer *peer) {
    void *(*start)(void) = symbol(peer, "ggml_backend_cpu_init");
    peer->cpu = start ? start() : NULL;
    peer->repack_in_place = symbol(peer, "iqk_repack_tensor");
}

static void add_feature(struct qt_peer_info *info, const char *name) {
    const size_t used = strlen(info->features);
    snprintf(info->features + used, sizeof info->features - used, "%s%s", used ? " " : "", name);
    for (char *c = info->features + used; *c; c++)
        *c = (char)toupper((unsigned char)*c);
}

static void list_features(struct qt_peer *peer) {
    const struct feature {
        const char *name, *value;
    } * (*features)(void *) = proc_address(peer, peer->cpu_registry, "ggml_backend_get_features");
    for (const struct feature *f = features ? features(peer->cpu_registry) : NULL; f && f->name;
         f++)
        add_feature(&peer->info, f->name);

    static const char *const older[] = {"sse3",        "ssse3",       "avx",         "avx_vnni",
                                        "avx2",        "f16c",        "fma",         "avx512",
                                        "avx512_vbmi", "avx512_vnni", "avx512_bf16", "neon",
                                        "matmul_int8", "sve",         "vsx"};
    for (size_t i = 0; !features && i < QT_COUNT(older); i++) {
        char name[64];
        snprintf(name, sizeof name, "ggml_cpu_has_%s", older[i]);
        int (*has)(void) = symbol(peer, name);
        if (has && has())
            add_feature(&peer->info, older[i]);
    }
    if (peer->blas)
        add_feature(&peer->info, "BLAS");
}

static bool describe(struct qt_peer *peer, const char *library, struct qt_error *error) {
    Dl_info where;
    if (!peer->cpu || !dladdr(cpu_thread_setter(peer), &where))
        return qt_fail(error, "found no CPU backend for %s", library);
    const char *slash = strrchr(where.dli_fname, '/');
    const char *(*ask_version)(void) = symbol(peer, "ggml_version");
    const char *version = ask_version && ask_version() ? ask_version() : "";
    snprintf(peer->info.name, sizeof peer->info.name, "%s%s%s (%s)",
             peer->repack_in_place ? "ik_llama.cpp" : "ggml", *version ? " " : "", version,
             slash ? slash + 1 : where.dli_fname);
    qt_make_printable(peer->info.name);
    list_features(peer);
    return qt_file_id(where.dli_fname, peer->info.id, error);
}

// What timing needs beside QT_GGML_FOR_TIMING, all of which the hook needs too.
// clang-format off
#define ALSO_NEEDED(X) \
    X(, init, ) X(, free, ) X(, type_name, ) X(, blck_size, ) X(, type_size, ) X(, nbytes, ) \
    X(, new_tensor_4d, ) X(, mul_mat, ) X(, mul_mat_id, ) X(, backend_cpu_buffer_from_ptr, ) \
    X(, backend_buffer_free, ) X(, backend_buffer_set_usage, ) X(, backend_buft_name, ) \
    X(, backend_tensor_alloc, ) X(, backend_tensor_set, ) X(, backend_supports_op, ) \
    X(, backend_graph_compute, ) X(, backend_alloc_ctx_tensors_from_buft, )
// clang-format on
#define REQUIRE(result, name, ...) missing = missing || peer->ggml.name ? missing : #name;

bool qt_peer_load(const struct qt_ggml_place *place, struct qt_peer *peer, struct qt_error *error) {
    *peer = (struct qt_peer){.library = dlopen(place->library, RTLD_NOW)};
    if (!peer->library)
        return qt_fail(error, "cannot load ggml: %s", dlerror());
    peer->ggml = qt_ggml_bind(peer->library);
    const char *missing = NULL;
    ALSO_NEEDED(REQUIRE)
    QT_GGML_FOR_TIMING(REQUIRE)
    if (missing)
        return qt_fail(error, "%s is not a ggml that qtune knows: it lacks ggml_%s", place->library,
                       missing);
    // The first context fills the tables that older dequantizers read.
    peer->ggml.free(peer->ggml.init((struct ggml_init_params){0}));
    peer->all_memory = peer->ggml.backend_cpu_buffer_from_ptr((void *)4096, SIZE_MAX / 2);
    peer->info.older_api = !symbol(peer, "ggml_backend_dev_init");
    if (peer->info.older_api)
        start_older(peer);
    else
        start_devices(place, peer);
    return describe(peer, place->library, error);
}

static void replace_thread_pool(struct qt_peer *peer) {
    void *registry = peer->cpu_registry;
    void (*defaults)(void *, int) = symbol(peer, "ggml_threadpool_params_init");
    void *(*create)(void *) = proc_address(peer, registry, "ggml_threadpool_new");
    void (*release)(void *) = proc_address(peer, registry, "ggml_threadpool_free");
    void (*attach)(void *, void *) =
        proc_address(peer, registry, "ggml_backend_cpu_set_threadpool");
    if (!defaults || !create || !release || !attach)
        return;
    uint64_t parameters[1024]; // ggml fills in about 530 bytes
    defaults(parameters, peer->threads);
    void *old = peer->thread_pool;
    peer->thread_pool = create(parameters);
    attach(peer->cpu, peer->thread_pool);
    if (old)
        release(old);
}

void qt_peer_set_threads(struct qt_peer *peer, int threads) {
    if (peer->threads == threads)
        return;
    peer->threads = threads;
    cpu_thread_setter(peer)(peer->cpu, threads);
    replace_thread_pool(peer);
    ggml_set_n_threads *set_blas_threads =
        proc_address(peer, peer->blas_registry, "ggml_backend_set_n_threads");
    if (set_blas_threads)
        set_blas_threads(peer->blas, threads);
}
