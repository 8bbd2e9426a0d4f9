#include "kernels/format.h"

#include <strings.h>

int qt_format_named(const char *name) {
    for (int id = 0; id < QT_FORMAT_COUNT; id++)
        if (strcasecmp(name, qt_formats[id].name) == 0)
            return id;
    return -1;
}
