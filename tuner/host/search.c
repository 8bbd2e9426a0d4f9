#include "tuner/host/search.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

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
