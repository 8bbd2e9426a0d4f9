// Memory that touches a page which cannot be read or written.
#pragma once

#include <stddef.h>

enum guard { GUARD_AFTER, GUARD_BEFORE };

void *guarded_new(size_t bytes, enum guard guard);
void guarded_make_read_only(void *memory, size_t bytes);
void guarded_free(void *memory, size_t bytes);

// Moves the scratch of a reserved workspace to end at guard pages. It is filled with rubbish, which
// differs between one thread and several.
struct qt_workspace;
void guard_workspace(struct qt_workspace *workspace);
void free_guarded_workspace(struct qt_workspace *workspace);
