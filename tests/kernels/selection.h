// The variants and formats that a suite runs on, from its command line:
//
//     SUITE [VARIANTS [FORMATS [TESTS]]]
//
// Each is a shell pattern, such as '*/avx2/*', 'q?_k', '@(Q4_0|Q8_0)' or 'one_hot*'.
#pragma once

#include "tests/support/unit.h"
#include "variants/matmul/variant.h"

// A suite gets the variants that sum integers, or after this call those that sum floats.
void select_floating_point(void);

// Prints what is selected, and which instruction sets this CPU leaves out. False if nothing is.
bool select_from_arguments(int argc, char **argv, const struct CMUnitTest *tests, size_t count);

// The next selected variant from `*index` on that takes the format, or NULL. `*index` starts at 0.
const struct qt_matmul_variant *next_variant(enum qt_format_id format, int *index);

// The next format after `format` that has a selected variant, or -1. Starts from -1.
int next_format(int format);
