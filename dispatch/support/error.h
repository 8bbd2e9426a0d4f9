// Messages that are returned rather than printed.
#pragma once

#include <stdbool.h>

// One line, without a newline or a program name.
struct qt_error {
    char text[1024];
};

// Sets the message, made printable, and returns false. The old text may be among the arguments.
__attribute__((format(printf, 2, 3))) bool qt_fail(struct qt_error *error, const char *format, ...);
