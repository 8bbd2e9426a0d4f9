// Numbers that depend on the machine and on no format, such as a prefetch distance. They need no
// compiling, and change no bit of a result. The tuner searches them once for each thread count.
#pragma once

#include "variants/operation.h"

enum { QT_MAX_PARAMETERS = 6, QT_MAX_VALUES = 6, QT_PROBES = 2, QT_LARGEST_VALUE = 1 << 30 };

// One operation's values, in the order in which it lists its parameters. 0 stands for the default.
struct qt_parameters {
    int values[QT_MAX_PARAMETERS];
};

// What a search starts from.
struct qt_search_site {
    int64_t level1_bytes, level2_bytes; // of a core's caches
    int threads;
    uint32_t allowed;
};

// The values to race against the default, which end with a 0, and the runs that they are timed on.
struct qt_search {
    int values[QT_MAX_VALUES + 1];
    struct qt_shape probes[QT_PROBES];
    int n;
};

// An operation lists these, and ends the list with a NULL name.
struct qt_parameter {
    const char *name; // as it is stored: lowercase letters and underscores
    struct qt_search (*plan_search)(const struct qt_search_site *site);
};
