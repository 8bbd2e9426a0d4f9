// Searches an operation's parameters, one after the other. It races them through its caller.
#pragma once

#include "tuner/measure/harness.h"
#include "variants/parameters.h"

struct qt_searching {
    const struct qt_operation *operation;
    struct qt_search_site site;
    // Times the results' subjects side by side on one probe.
    enum qt_outcome (*race)(void *context, const struct qt_shape *probe, int n,
                            struct qt_results *results);
    void *context;
};

struct qt_search_result {
    struct qt_parameters parameters;
    double gains[QT_MAX_PARAMETERS]; // of each value that is not the default, as a share
    bool is_quiet;                   // otherwise the search has stopped, and proves nothing
};

enum qt_outcome qt_search_parameters(const struct qt_searching *searching,
                                     struct qt_search_result *result);
