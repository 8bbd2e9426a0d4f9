// Makes one allocation of the statically linked code fail, through the linker's --wrap.
#pragma once

#include <stdbool.h>

// The allocation after `granted` more fails.
void shortage_begin(int granted);
// Whether that one was reached.
bool shortage_end(void);
