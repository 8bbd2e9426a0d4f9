// Finds the ggml that the dynamic loader would have bound a caller to without the hook.
//
// Nothing here allocates, so no call is ever lost for want of memory. Callers and hosts are kept
// loaded, as their addresses are remembered.
#include "dispatch/ggml/host/caller.h"

#include "dispatch/support/lock.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

// Every ggml has it, beside the functions that the hook stands in for, and the hook has not.
#define ANCHOR "ggml_init"

// Further hosts are only passed through to; further callers are looked up at every call.
enum { MAX_HOSTS = 16, MAX_SITES = 256 };

// The code of one loaded file.
struct site {
    uintptr_t begin, end;
    struct qt_caller caller; // without a host if no ggml is in the file's scope
};

static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER; // never held while in the loader
static struct qt_host hosts[MAX_HOSTS], no_host;
static struct site sites[MAX_SITES];
static int host_count;
static atomic_int site_count;

static struct link_map *file_at(const void *address) {
    Dl_info info;
    struct link_map *file;
    return address && dladdr1(address, &info, (void **)&file, RTLD_DL_LINKMAP) ? file : NULL;
}

// A handle that searches a library and its dependencies. NULL for the program itself.
static void *scope_of(const struct link_map *file) {
    return file && *file->l_name ? dlopen(file->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

static uintptr_t dynamic_entry(const struct link_map *file, int tag) {
    const ElfW(Dyn) *entry = file->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// Whether the loader has bound one of a file's references to ggml to this library.
static bool is_bound_to(const struct link_map *file, const struct link_map *library) {
    static const int tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(file, DT_SYMTAB);
    const char *names = (const void *)dynamic_entry(file, DT_STRTAB);
    for (size_t t = 0; symbols && names && t < QT_COUNT(tables); t++) {
        const ElfW(Rela) *slots = (const void *)dynamic_entry(file, tables[t][0]);
        for (size_t i = 0; slots && i < dynamic_entry(file, tables[t][1]) / sizeof *slots; i++)
            if (!strncmp(names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name, "ggml_", 5) &&
                file_at(*(void **)(file->l_addr + slots[i].r_offset)) == library)
                return true;
    }
    return false;
}

// The global scope comes first, unless its ggml got there after the file was bound to its own.
static bool prefers_global(const struct link_map *file, const void *own, const void *global) {
    if (!own || !global || own == global)
        return !own && global;
    return is_bound_to(file, file_at(global)) ||
           (file != file_at(own) && !is_bound_to(file, file_at(own)));
}

static struct qt_host *host_in(void *scope) {
    struct qt_ggml found = qt_ggml_bind(scope);
    scope_of(file_at(found.init));

    qt_lock(&adding);
    int index = 0;
    while (index < host_count && hosts[index].ggml.init != found.init)
        index++;
    if (index == host_count && index < MAX_HOSTS)
        hosts[host_count++].ggml = found;
    qt_unlock(&adding);
    if (index < MAX_HOSTS)
        return &hosts[index];
    static _Thread_local struct qt_host unlisted;
    found.custom_4d = NULL; // which fails the probe
    unlisted.ggml = found;
    return &unlisted;
}

#define LOOK_UP(result, name, ...) found.name = dlsym(scope, "ggml_" #name);

static struct qt_ggml_registry registry_in(void *scope) {
    struct qt_ggml_registry found;
    QT_GGML_REGISTRY(LOOK_UP)
    return found;
}

static struct qt_ggml_cpu cpu_in(void *scope) {
    struct qt_ggml_cpu found;
    QT_GGML_CPU_BACKEND(LOOK_UP)
    return found;
}

static bool defines(const struct link_map *file, void *scope, const char *name) {
    return scope && file_at(dlsym(scope, name)) == file;
}

// A library that holds llama.cpp beside ggml, as koboldcpp's does, is a program: the linker treats
// all of its calls to ggml alike, so the hook sees all of them or none.
static bool is_only_ggml(const struct link_map *file, void *scope) {
    return defines(file, scope, ANCHOR) && !defines(file, scope, "llama_decode");
}

// A library opened with RTLD_LOCAL, as by Python's ctypes, is in no scope but its dependents'.
static struct qt_caller resolve(const struct link_map *file) {
    void *local = scope_of(file);
    const void *own = local ? dlsym(local, ANCHOR) : NULL, *global = dlsym(RTLD_NEXT, ANCHOR);
    const bool is_global = prefers_global(file, own, global);
    struct qt_caller caller = {0};
    if (is_global || own) {
        void *scope = is_global ? RTLD_NEXT : local;
        caller = (struct qt_caller){
            .host = host_in(scope),
            .registry = registry_in(scope),
            .cpu = cpu_in(scope),
            .is_rpc = defines(file, local, "ggml_backend_rpc_start_server") &&
                      !defines(file, local, ANCHOR),
            .is_ggml = is_only_ggml(file, local),
        };
        if (!caller.cpu.graph_compute && local)
            caller.cpu = cpu_in(local);
    } else if (local) {
        dlclose(local);
    }
    dlerror(); // the program must not find our failed lookups there
    return caller;
}

static int find_segment(struct dl_phdr_info *file, size_t size, void *data) {
    (void)size;
    struct site *site = data;
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        const uintptr_t begin = file->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && site->begin - begin < segment->p_memsz) {
            *site = (struct site){.begin = begin, .end = begin + segment->p_memsz};
            return 1;
        }
    }
    return 0;
}

static struct qt_caller caller_by_address(const void *address) {
    const int count = atomic_load_explicit(&site_count, memory_order_acquire);
    for (int i = 0; i < count; i++)
        if ((uintptr_t)address >= sites[i].begin && (uintptr_t)address < sites[i].end)
            return sites[i].caller;

    struct site site = {.begin = (uintptr_t)address};
    const bool in_a_file = dl_iterate_phdr(find_segment, &site);
    site.caller = resolve(file_at(address));
    qt_lock(&adding);
    if (in_a_file && site.caller.host && host_count < MAX_HOSTS && site_count < MAX_SITES) {
        sites[site_count] = site;
        site_count++;
    }
    qt_unlock(&adding);
    return site.caller;
}

struct qt_caller qt_caller_at(const void *return_address) {
    static _Thread_local struct qt_caller last;
    struct qt_caller caller = caller_by_address(return_address);
    // After a tail call the return address is that of the caller's caller, such as libffi. The
    // best guess is then the ggml that this thread used last, or else the first that is loaded.
    if (!caller.host)
        caller = last;
    for (const struct link_map *file = caller.host ? NULL : file_at(hosts); file && !caller.host;
         file = file->l_next)
        caller = resolve(file);
    if (!caller.host)
        return (struct qt_caller){.host = &no_host};
    last = caller;
    last.is_ggml = last.is_rpc = false;
    return caller;
}

struct qt_ggml_cpu qt_cpu_backend_of(const struct qt_host *host) {
    struct qt_ggml_cpu cpu = {0};
    for (const struct link_map *file = file_at(hosts); file && !cpu.graph_compute;
         file = file->l_next) {
        void *scope = scope_of(file);
        if (scope && host->ggml.init && dlsym(scope, ANCHOR) == host->ggml.init)
            cpu = cpu_in(scope);
        if (scope)
            dlclose(scope);
    }
    dlerror();
    return cpu;
}
