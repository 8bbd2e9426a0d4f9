// Memory straight from the kernel, in huge pages where it grants them.
#pragma once

#include <stddef.h>

// Zeroed, page-aligned and untouched, so that each page lands near the thread that first writes it.
// NULL without memory.
void *qt_pages_new(size_t bytes);
void qt_pages_free(void *pages, size_t bytes); // accepts NULL
