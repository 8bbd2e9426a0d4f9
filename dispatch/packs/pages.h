// Memory straight from the kernel, in huge pages where it grants them.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Zeroed, page-aligned and untouched, so that each page lands near the thread that first writes it.
// NULL without memory.
void *qt_pages_new(size_t bytes);
// Accepts NULL, and any part of an allocation that starts on a page.
void qt_pages_free(void *pages, size_t bytes);

size_t qt_whole_pages(size_t bytes); // rounded up, to at least one

// Bytes that may still be mapped under `ulimit -v` and `ulimit -d`; INT64_MAX without a limit.
int64_t qt_pages_allowed(void);
int64_t qt_addresses_allowed(void); // by `ulimit -v` alone, as for a file that is only read
