// Linux lets a process use AMX only once it has asked, and asking changes the whole process for
// good. From then on sigaltstack refuses a stack below about 12 KB, and a thread that has used the
// tiles needs 8 KB more for every signal. So qtune asks only in its own command, or when the user
// says so. In any other program it uses AMX if that program has asked.
#pragma once

#include "kernels/cpu.h"

// Those of the features in QT_CPU_ON_REQUEST that this process may use now.
uint32_t qt_granted_features(void);

// Asks for them, once in the life of the process. Running a variant that needs them does so too.
void qt_request_features(void);

// Why this process cannot use a CPU's AMX even on request. NULL if no obstacle has been met.
const char *qt_why_refused(void);
