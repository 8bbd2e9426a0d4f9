#include "tuner/host/search.h"

#include "tuner/cli/output.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void qt_search(const char *folder, const char *pattern, glob_t *found) {
    char whole[3 * PATH_MAX];
    size_t length = 0;
    for (size_t i = 0; folder[i] && i < PATH_MAX; i++) {
        if (strchr("\\*?[]{},", folder[i]))
            whole[length++] = '\\';
        whole[length++] = folder[i];
    }
    snprintf(whole + length, sizeof whole - length, "/%s", pattern);
    *found = (glob_t){0};
    glob(whole, GLOB_BRACE, NULL, found);
}

char *qt_program_in(const char *folder, const char *pattern) {
    glob_t found;
    qt_search(folder, pattern, &found);
    char *program = NULL;
    for (size_t i = 0; i < found.gl_pathc && !program; i++)
        if (access(found.gl_pathv[i], X_OK) == 0)
            program = qt_need(strdup(found.gl_pathv[i]));
    globfree(&found);
    return program;
}

char *qt_program_on_path(const char *name) {
    const char *path = getenv("PATH");
    char *folders = qt_need(strdup(path ? path : "")), *program = NULL;
    for (char *rest = folders; rest && !program;) {
        const char *folder = strsep(&rest, ":");
        program = *folder ? qt_program_in(folder, name) : NULL;
    }
    free(folders);
    return program;
}
