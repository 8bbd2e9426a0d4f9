#pragma once

#include <jansson.h>

// Prints qt_judge's result to stdout as a Markdown report.
void qt_print_validation(const json_t *result);
