#include "tuner/host/backends.h"

#include "tuner/host/search.h"

#include <ctype.h>
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void set_threads_fn(void *backend, int threads);

static void *symbol(const struct qt_backends *backends, const char *name) {
    return dlsym(backends->ggml.handle, name);
}

static void *proc_address(const struct qt_backends *backends, void *registry, const char *name) {
    void *(*lookup)(void *, const char *) = symbol(backends, "ggml_backend_reg_get_proc_address");
    return registry ? lookup(registry, name) : NULL;
}

static set_threads_fn *cpu_thread_setter(const struct qt_backends *backends) {
    return backends->ggml.older_api
               ? symbol(backends, "ggml_backend_cpu_set_n_threads")
               : proc_address(backends, backends->cpu_registry, "ggml_backend_set_n_threads");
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

static void *first_device(const struct qt_backends *backends, void *registry) {
    void *(*device)(void *, size_t) = symbol(backends, "ggml_backend_reg_dev_get");
    return device(registry, 0);
}

static void start_devices(struct qt_backends *backends) {
    backends->cpu_registry = load_registry(&backends->ggml.place, "cpu");
    if (!backends->cpu_registry)
        return;
    void *(*start)(void *, const char *) = symbol(backends, "ggml_backend_dev_init");
    void *cpu = first_device(backends, backends->cpu_registry);
    backends->cpu = start(cpu, NULL);
    void **(*extra_buffer_types)(void *) =
        proc_address(backends, backends->cpu_registry, "ggml_backend_dev_get_extra_bufts");
    if (extra_buffer_types)
        backends->extra_buffer_types = extra_buffer_types(cpu);
    backends->blas_registry = load_registry(&backends->ggml.place, "blas");
    if (backends->blas_registry)
        backends->blas = start(first_device(backends, backends->blas_registry), NULL);
}

static void start_older(struct qt_backends *backends) {
    void *(*start)(void) = symbol(backends, "ggml_backend_cpu_init");
    backends->cpu = start ? start() : NULL;
    backends->repack_in_place = symbol(backends, "iqk_repack_tensor");
}

static void add_feature(struct qt_host_info *info, const char *name) {
    const size_t used = strlen(info->features);
    snprintf(info->features + used, sizeof info->features - used, "%s%s", used ? " " : "", name);
    for (char *c = info->features + used; *c; c++)
        *c = (char)toupper((unsigned char)*c);
}

static void list_features(struct qt_backends *backends) {
    const struct feature {
        const char *name, *value;
    } * (*features)(void *) =
        proc_address(backends, backends->cpu_registry, "ggml_backend_get_features");
    for (const struct feature *f = features ? features(backends->cpu_registry) : NULL; f && f->name;
         f++)
        add_feature(&backends->info, f->name);

    static const char *const older[] = {"sse3",        "ssse3",       "avx",         "avx_vnni",
                                        "avx2",        "f16c",        "fma",         "avx512",
                                        "avx512_vbmi", "avx512_vnni", "avx512_bf16", "neon",
                                        "matmul_int8", "sve",         "vsx"};
    for (size_t i = 0; !features && i < QT_COUNT(older); i++) {
        char name[64];
        snprintf(name, sizeof name, "ggml_cpu_has_%s", older[i]);
        int (*has)(void) = symbol(backends, name);
        if (has && has())
            add_feature(&backends->info, older[i]);
    }
    if (backends->blas)
        add_feature(&backends->info, "BLAS");
}

static bool describe(struct qt_backends *backends, struct qt_error *error) {
    struct qt_host_info *info = &backends->info;
    Dl_info where;
    if (!backends->cpu || !dladdr(cpu_thread_setter(backends), &where))
        return qt_fail(error, "found no CPU backend for %s", backends->ggml.place.library);
    info->older_api = backends->ggml.older_api;
    const char *version = backends->ggml.version;
    snprintf(info->name, sizeof info->name, "%s%s%s (%s)",
             backends->repack_in_place ? "ik_llama.cpp" : "ggml", *version ? " " : "", version,
             strrchr(where.dli_fname, '/') + 1);
    list_features(backends);
    for (int format = 0; format < QT_FORMAT_COUNT; format++)
        info->formats |= (uint32_t)(qt_ggml_type(&backends->ggml, format) >= 0) << format;
    return qt_file_id(where.dli_fname, info->id, error);
}

bool qt_backends_load(const struct qt_ggml_place *place, struct qt_backends *backends,
                      struct qt_error *error) {
    *backends = (struct qt_backends){0};
    if (!qt_ggml_load(place, &backends->ggml, error))
        return false;
#define RESOLVE(result, name, parameters)                                                          \
    backends->call.name = symbol(backends, "ggml_" #name);                                         \
    if (!backends->call.name)                                                                      \
        return qt_fail(error, "%s lacks ggml_" #name, place->library);
    QT_GGML_CALLS(RESOLVE)
    if (backends->ggml.older_api)
        start_older(backends);
    else
        start_devices(backends);
    return describe(backends, error);
}

static void replace_thread_pool(struct qt_backends *backends) {
    void *registry = backends->cpu_registry;
    void (*defaults)(void *, int) = symbol(backends, "ggml_threadpool_params_init");
    void *(*create)(void *) = proc_address(backends, registry, "ggml_threadpool_new");
    void (*release)(void *) = proc_address(backends, registry, "ggml_threadpool_free");
    void (*attach)(void *, void *) =
        proc_address(backends, registry, "ggml_backend_cpu_set_threadpool");
    if (!defaults || !create || !release || !attach)
        return;
    uint64_t parameters[1024]; // ggml fills in about 530 bytes
    defaults(parameters, backends->threads);
    void *old = backends->thread_pool;
    backends->thread_pool = create(parameters);
    attach(backends->cpu, backends->thread_pool);
    if (old)
        release(old);
}

void qt_backends_set_threads(struct qt_backends *backends, int threads) {
    if (backends->threads == threads)
        return;
    backends->threads = threads;
    cpu_thread_setter(backends)(backends->cpu, threads);
    replace_thread_pool(backends);
    set_threads_fn *set_blas_threads =
        proc_address(backends, backends->blas_registry, "ggml_backend_set_n_threads");
    if (set_blas_threads)
        set_blas_threads(backends->blas, threads);
}
