// What /proc shows of a process that has the hook in it.
#pragma once

#include "dispatch/ggml/process/status.h"
#include "tuner/run/diagnosis.h"

#include <sys/types.h>

struct qt_process {
    pid_t pid;
    char name[64];
    int64_t resident_bytes;
    bool has_hook;
    bool hook_replaced;    // on disk, since the process loaded it
    bool has_status;       // the hook has met a ggml, and `status` is filled in
    bool has_other_layout; // it has, but is of another version
    struct qt_status status;
    struct qt_paths files, models;
};

// False, with errno set, if it is gone or another user's. On success, call qt_process_free.
bool qt_process_read(pid_t pid, struct qt_process *process);
void qt_process_free(struct qt_process *process);

// The ids of a process and of its descendants, or of all processes for 0. The list ends with 0,
// and the caller frees it.
pid_t *qt_process_family(pid_t root);
