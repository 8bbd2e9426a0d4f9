// File patterns under a folder whose own name is no pattern.
#pragma once

#include <glob.h>

// Matches come in the order of the pattern's braces. The caller calls globfree, matches or not.
void qt_search(const char *folder, const char *pattern, glob_t *found);
