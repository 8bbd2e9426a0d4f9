// The QTUNE_* environment variables.
#pragma once

#include "db/db.h"

enum qt_workload { QT_BALANCED, QT_PROMPT, QT_GENERATE, QT_WORKLOAD_COUNT };

struct qt_settings {
    char db[PATH_MAX];    // QTUNE_DB; "": the user's file, then the system's
    char stats[PATH_MAX]; // QTUNE_STATS; "": none
    char variant[64];     // QTUNE_VARIANT; "": none
    int64_t pack_bytes;   // QTUNE_PACK_MB, or half of the available memory
    enum qt_workload workload;
    uint32_t allowed; // the CPU's features, less those above QTUNE_ISA
    int log;          // QTUNE_LOG
};

// Always fills in all of `settings`. A variable with a bad value keeps its default, and the result
// is then false with a message that names each. An empty variable counts as unset.
bool qt_settings_read(struct qt_settings *settings, struct qt_error *error);

const char *qt_workload_name(enum qt_workload workload);

// qt_machine_detect with this CPU's features. QTUNE_ISA does not change the key.
bool qt_this_machine(struct qt_machine *machine, struct qt_error *error);
