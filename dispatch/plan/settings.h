// The QTUNE_* environment variables.
#pragma once

#include <limits.h>

#include "dispatch/plan/workload.h"
#include "dispatch/support/error.h"

struct qt_settings {
    char db[PATH_MAX];        // QTUNE_DB; "": the user's file, then the system's
    char stats[PATH_MAX];     // QTUNE_STATS; "": none
    char pack_file[PATH_MAX]; // QTUNE_PACK_FILE: a file, a folder or "none"; "": the usual places
    char record[PATH_MAX];    // QTUNE_RECORD; "": none
    char variant[64];         // QTUNE_VARIANT; "": none
    int64_t pack_bytes;       // QTUNE_PACK_MB, or half of the available memory
    bool pack_bytes_given;
    bool off[QT_MAX_OPERATIONS]; // QTUNE_OFF, by the index of the operation
    enum qt_workload workload;
    bool int8; // QTUNE_PRECISION=int8: activations may be rounded where the host would use BLAS
    // The CPU's features, less those above QTUNE_ISA and those that Linux has refused.
    uint32_t allowed;
    bool may_request; // QTUNE_ISA or QTUNE_VARIANT names AMX, so qtune may ask Linux for it
    int log;          // QTUNE_LOG
};

// Always fills in all of `settings`. A variable with a bad value keeps its default, and the result
// is then false with a message that names each. An empty variable counts as unset.
bool qt_settings_read(struct qt_settings *settings, struct qt_error *error);

// Whether QTUNE_VARIANT is the start of the candidate's name.
bool qt_settings_force(const struct qt_settings *settings, const struct qt_candidate *candidate);
