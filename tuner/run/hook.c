#include "tuner/run/hook.h"

#include "kernels/compiler.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *qt_find_hook(void) {
    static const char *const folders[] = {".", QT_BIN_TO_LIB};
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return NULL;
    const char *home = dirname(program);
    char *hook = NULL;
    for (size_t i = 0; i < QT_COUNT(folders) && !hook; i++) {
        char *path;
        if (asprintf(&path, "%s/%s/libqtune-ggml.so", home, folders[i]) < 0)
            return NULL;
        hook = realpath(path, NULL);
        free(path);
    }
    return hook;
}

char *qt_preload_value(const char *hook) {
    // The loader splits the list at spaces and colons, expands dollars, and knows no quoting. Such
    // a path goes by the name of a descriptor that this process keeps open.
    char alias[64];
    if (strpbrk(hook, " :$")) {
        const int descriptor = open(hook, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0)
            return NULL;
        snprintf(alias, sizeof alias, "/proc/%d/fd/%d", getpid(), descriptor);
        hook = alias;
    }
    // Last, since a sanitizer's runtime insists on being first.
    const char *others = getenv("LD_PRELOAD");
    char *value;
    const int length =
        others && *others ? asprintf(&value, "%s:%s", others, hook) : asprintf(&value, "%s", hook);
    return length < 0 ? NULL : value;
}
