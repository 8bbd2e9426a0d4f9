// Why the hook was never called in a program, as told by the files that the program loaded.
#pragma once

#include "dispatch/support/error.h"

// A list of paths, of which each is there once.
struct qt_paths {
    char **at;
    int count;
};

void qt_paths_add(struct qt_paths *paths, const char *path);
void qt_paths_free(struct qt_paths *paths);

// Whether a program or a library has a ggml of its own, whose calls the hook cannot see. If so,
// `why` says that, and what to do.
bool qt_hides_ggml(const char *path, struct qt_error *why);

void qt_diagnose(const struct qt_paths *files, struct qt_error *why);
