#include "db/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

bool qt_db_user_path(char path[PATH_MAX]) {
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (data && *data == '/') // the specification says to ignore a relative one
        return snprintf(path, PATH_MAX, "%s/qtune/tuning.db", data) < PATH_MAX;
    return home && *home &&
           snprintf(path, PATH_MAX, "%s/.local/share/qtune/tuning.db", home) < PATH_MAX;
}

bool qt_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
