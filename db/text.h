// The text that a database may hold: UTF-8 that a terminal shows as text.
#pragma once

#include <stdbool.h>

// Replaces control characters and broken UTF-8 with '?', and returns the text.
char *qt_make_printable(char *text);
bool qt_is_printable(const char *text);
