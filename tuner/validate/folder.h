// The private folder of the running server. A signal that ends qtune removes it too.
#pragma once

#include "dispatch/support/error.h"

bool qt_folder_make(struct qt_error *error);
void qt_folder_remove(void);

// The paths of the two files that it can hold.
const char *qt_folder_socket(void);
const char *qt_folder_stats(void);
