#include "variants/revision/revision.h"

#include <string.h>

const char *qt_revision_of(const char *function) {
    for (const struct qt_revision *at = qt_revisions; at->function; at++)
        if (!strcmp(at->function, function))
            return at->hash;
    return "";
}
