// The names that a host gives its ops, types, backends and devices.
#pragma once

#include <stdbool.h>
#include <string.h>

// A fork may give NULL for one that it has added.
static inline bool qt_is_named(const char *name, const char *wanted) {
    return name && !strcmp(name, wanted);
}
