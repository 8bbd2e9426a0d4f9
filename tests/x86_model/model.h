// A machine with AVX-512 and AMX, for tests on one without. AMX_MODEL in the environment, or
// model_set_fault, gives it a fault:
//
//     absent     the CPU has no AMX
//     no-xcr0    the operating system leaves the tile registers off
//     sandbox    arch_prctl knows nothing of them
//     refusing   arch_prctl offers tile data, and refuses the request
//     wrong      signed products come out one too large
//     wrong-bf16 BF16 products come out twice as large
#pragma once

#include <stdbool.h>

void model_set_fault(const char *name);
bool model_has_fault(const char *name);

// Whether Linux has granted this process tile data.
bool model_is_permitted(void);
