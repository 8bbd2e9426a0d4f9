#include "dispatch/ggml/host/ollama.h"

#include "dispatch/support/lock.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static bool is_runner;

// Other programs may use Ollama's Go packages, so the command line counts as well.
static void recognise(void) {
    if (!dlsym(RTLD_DEFAULT, "llamaProgressCallback")) {
        dlerror();
        return;
    }
    char words[PATH_MAX + 16] = "";
    const int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    is_runner =
        read(file, words, sizeof words - 2) > 0 && !strcmp(strchr(words, '\0') + 1, "runner");
    close(file);
}

bool qt_is_ollama_runner(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, recognise);
    return is_runner;
}

static int is_other_backend(struct dl_phdr_info *file, size_t size, void *unused) {
    (void)size, (void)unused;
    const char *name = basename(file->dlpi_name);
    return strstr(name, "libggml-") && !strstr(name, "libggml-base") &&
           !strstr(name, "libggml-cpu");
}

// The runner's own backend is out of sight. One of the hook's, which never computes, stands for it.
struct qt_backends qt_ollama_backends(const struct qt_caller *caller) {
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    static struct ggml_backend *_Atomic cpu;
    static atomic_bool has_others;
    if (!cpu && caller->cpu.backend_cpu_init) {
        has_others = dl_iterate_phdr(is_other_backend, NULL);
        qt_lock(&starting);
        if (!cpu)
            cpu = caller->cpu.backend_cpu_init();
        qt_unlock(&starting);
    }
    return (struct qt_backends){.cpu = cpu, .has_others = has_others, .shows_every_read = true};
}
