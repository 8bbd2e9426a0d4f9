// File patterns under a folder whose own name is no pattern.
#pragma once

#include <glob.h>

// Matches come in the order of the pattern's braces. The caller calls globfree, matches or not.
void qt_search(const char *folder, const char *pattern, glob_t *found);

// The first match that can be run, or NULL. The caller frees it.
char *qt_program_in(const char *folder, const char *pattern);
char *qt_program_on_path(const char *name);
