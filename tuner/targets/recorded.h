// The cases that the hook has recorded from a program's own run.
#pragma once

#include "tuner/targets/targets.h"

#include <jansson.h>
#include <limits.h>

struct qt_recorded_case {
    struct qt_shape shape;
    int n, threads;
    int slices;
    double share; // of the time of all cases
};

struct qt_recording {
    struct qt_recorded_case *at; // the largest share first; the caller frees it
    int count;
    char ggml[PATH_MAX]; // the folder of the program's ggml, or ""
};

// Reads a file of QTUNE_RECORD, less the cases that hardly matter, and makes a target of each
// shape. It prints what is wrong, and returns an enum qt_exit.
int qt_recording_read(const char *path, struct qt_recording *recording, struct qt_targets *targets);

json_t *qt_recording_json(const struct qt_recording *recording);
void qt_print_recording(const struct qt_recording *recording);
