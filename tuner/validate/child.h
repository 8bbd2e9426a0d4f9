// Child processes that cannot outlive qtune, and whose output stays in memory.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "dispatch/support/error.h"

struct qt_child {
    pid_t pid;
    bool ended;
    int status;   // as from waitpid, once it has ended
    int out, err; // files that hold what it printed
};

// `environment` lists changes, and ends with NULL. "NAME=VALUE" sets a variable, and an entry
// without "=" removes all variables that start with it. `input` is the child's stdin.
bool qt_child_start(struct qt_child *child, const char *const *arguments,
                    const char *const *environment, const char *input, struct qt_error *error);

// Whether it has ended, or does within `seconds`, which may be INFINITY.
bool qt_child_wait(struct qt_child *child, double seconds);

// The caller frees these.
char *qt_child_fate(const struct qt_child *child); // "exited with status 1", "died of a signal: …"
char *qt_child_errors(const struct qt_child *child);

// Kills it if it still runs.
void qt_child_free(struct qt_child *child);

// Runs a program to its end. Returns the JSON that it prints, whatever its exit status; or NULL.
json_t *qt_child_json(const char *const *arguments, const char *input, struct qt_error *error);
