// What the hook shows of itself while its process runs, for `qtune status`.
//
// It lies in a file in memory that has no path. Others reach it through /proc/PID/fd, which the
// kernel opens only to the process's owner and to root, and it goes when the process does.
#pragma once

#include "dispatch/plan/choice.h"

#include <stdatomic.h>
#include <sys/stat.h>

#define QT_STATUS_FILE "qtune-status"
#define QT_STATUS_LAYOUT "qtune status 1" // a new number for any change of struct qt_status

// Why a node of one of qtune's operations stayed with ggml.
enum qt_handoff {
    QT_LEFT_FOR_VECDOT,
    QT_LEFT_TO_HOST,
    QT_LEFT_ON_OTHER_BACKEND,
    QT_LEFT_FOR_CALLBACK,
    QT_LEFT_UNSUPPORTED,
    QT_LEFT_WITHOUT_MEMORY,
    QT_HANDOFF_COUNT
};

struct qt_status {
    char layout[16];
    char probe_fault[128]; // why a ggml was left alone; "" if none was

    char database[PATH_MAX];  // that was read; "" if none
    int64_t database_changed; // its qt_change_time then
    struct qt_error database_note;
    bool database_fault;

    _Atomic int64_t graphs, packed_bytes, check_failures;
    // The shapes of weights that graphs have had, by the basis of their choice for one token.
    _Atomic int64_t shapes[QT_BASIS_FORCED + 1], stale_shapes;
    struct qt_operation_status {
        char name[32]; // "" past the last operation
        _Atomic int64_t taken, handoffs[QT_HANDOFF_COUNT];
    } operations[QT_MAX_OPERATIONS];
};

static inline int64_t qt_change_time(const struct stat *file) {
    return file->st_ctim.tv_sec * INT64_C(1000000000) + file->st_ctim.tv_nsec;
}

// This process's own. Others see it from the first call on, where the system allows that.
struct qt_status *qt_own_status(void);
