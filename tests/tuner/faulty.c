// Linked into qtune with --wrap=qt_matmul_drive, it gives the variant named in one of these a real
// fault:
//
// FAULT_WRONG    its last row is off by a thousandth
// FAULT_LAZY     it writes nothing
// FAULT_CRASH    it dies of SIGSEGV
// FAULT_LATE     it passes its check, and dies in the race
#include "variants/matmul/driver.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

qt_matmul_run_fn __real_qt_matmul_drive;

static bool has(const char *fault, const struct qt_matmul_variant *variant) {
    const char *name = getenv(fault);
    return name && !strcmp(name, variant->candidate.name);
}

void __wrap_qt_matmul_drive(const struct qt_matmul_variant *variant,
                            const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                            int ith, int nth) {
    static int runs;
    if (has("FAULT_CRASH", variant) || (has("FAULT_LATE", variant) && ith == 0 && runs++))
        raise(SIGSEGV);
    if (!has("FAULT_LAZY", variant))
        __real_qt_matmul_drive(variant, problem, workspace, ith, nth);
    if (!has("FAULT_WRONG", variant))
        return;
    qt_barrier(workspace, nth);
    for (int64_t column = 0; ith == 0 && column < problem->products->n; column++)
        qt_output_column(problem->products, column)[problem->m - 1] *= 1.001f;
}
