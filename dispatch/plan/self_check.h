// AMX is dispatched only in a process that may use it, and where it has given right results.
#pragma once

#include "dispatch/plan/settings.h"

// What keeps a process from features that the CPU has and the settings allow.
struct qt_withheld {
    uint32_t features;
    bool is_fault;   // it is not merely that the program has not asked for them
    const char *why; // a sentence that lasts as long as the process; NULL if nothing is withheld
};

// The first call that finds AMX usable runs each of its variants on a small case of each format,
// on the calling thread. That takes milliseconds. One wrong output withholds all of AMX.
struct qt_withheld qt_find_withheld(const struct qt_settings *settings);
