// Where databases lie when none is named.
#pragma once

#include <limits.h>
#include <stdbool.h>

// The file that is written: $XDG_DATA_HOME/qtune/tuning.db. False without a home.
bool qt_db_user_path(char path[PATH_MAX]);

// The file that is read when the user's is absent or has no rows for this machine.
#ifndef QT_DB_SYSTEM_PATH
#define QT_DB_SYSTEM_PATH "/var/lib/qtune/tuning.db"
#endif

// Whether both paths lead to one existing file.
bool qt_same_file(const char *a, const char *b);
