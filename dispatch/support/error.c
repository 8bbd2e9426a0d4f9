#include "dispatch/support/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "db/text.h"

bool qt_fail(struct qt_error *error, const char *format, ...) {
    struct qt_error next;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    qt_make_printable(next.text);
    *error = next;
    return false;
}
