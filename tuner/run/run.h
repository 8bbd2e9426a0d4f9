// Running a program with the hook preloaded.
#pragma once

#include <stdbool.h>

// Sets `status` as waitpid does, once the program has ended. With `apply`, the program gets its
// model's tuned settings. False, after a message, if the hook cannot be preloaded.
bool qt_run_hooked(char **program, const char *db_or_null, bool apply, int *status);
