#include "tuner/run/diagnosis.h"

#include "dispatch/ggml/process/reasons.h"
#include "tuner/cli/output.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A stripped file has no symbols, but it keeps its messages.
#define TEXT_OF_GGML "not enough space in the context's memory pool"
#define TEXT_OF_QTUNE "QTUNE_PACK_MB"
#define TEXT_OF_OLLAMA "OLLAMA_LIBRARY_PATH" // its own ggml loads a backend, which the hook enters

void qt_paths_add(struct qt_paths *paths, const char *path) {
    for (int i = 0; i < paths->count; i++)
        if (!strcmp(paths->at[i], path))
            return;
    paths->at = qt_need(reallocarray(paths->at, paths->count + 1, sizeof *paths->at));
    paths->at[paths->count++] = qt_need(strdup(path));
}

void qt_paths_free(struct qt_paths *paths) {
    while (paths->count)
        free(paths->at[--paths->count]);
    free(paths->at);
}

static bool is_shared_ggml(const char *path) {
    return !strncmp(basename(path), "libggml", strlen("libggml"));
}

static bool has_text(const char *bytes, size_t size, const char *text) {
    return memmem(bytes, size, text, strlen(text));
}

static bool holds_ggml(const char *path) {
    struct stat status;
    const int file =
        !stat(path, &status) && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    const size_t size = (size_t)status.st_size;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    const bool holds = !strncmp(bytes, "\177ELF", 4) && has_text(bytes, size, TEXT_OF_GGML) &&
                       !has_text(bytes, size, TEXT_OF_QTUNE) &&
                       !has_text(bytes, size, TEXT_OF_OLLAMA);
    munmap(bytes, size);
    return holds;
}

bool qt_hides_ggml(const char *path, struct qt_error *why) {
    if (is_shared_ggml(path) || !holds_ggml(path))
        return false;
    qt_fail(
        why,
        "ggml is linked statically into %s%s, where a preloaded hook cannot see it; use a build "
        "made with -DBUILD_SHARED_LIBS=ON, or link this one with libqtune-ggml.a",
        strstr(basename(path), ".so") ? "the library " : "", path);
    return true;
}

void qt_diagnose(const struct qt_paths *files, struct qt_error *why) {
    for (int i = 0; i < files->count; i++)
        if (is_shared_ggml(files->at[i])) {
            qt_fail(why, QT_NO_GRAPH);
            return;
        }
    for (int i = 0; i < files->count; i++)
        if (qt_hides_ggml(files->at[i], why))
            return;
    qt_fail(why,
            "no model was run with ggml; qtune belongs around the program that loads the model, "
            "such as `ollama serve` or llama-server, and not around a client");
}
