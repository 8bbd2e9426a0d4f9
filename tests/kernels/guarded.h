// Memory that touches a page which cannot be read or written.
#pragma once

#include <stddef.h>

enum guard { GUARD_AFTER, GUARD_BEFORE };

void *guarded_new(size_t bytes, enum guard guard);
void guarded_make_read_only(void *memory, size_t bytes);
void guarded_free(void *memory, size_t bytes);
