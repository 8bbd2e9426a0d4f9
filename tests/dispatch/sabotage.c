// Linked into a hook with --wrap=qt_plan_lookup: whatever variant of the product is chosen then
// negates every fourth row of its result. Tests use that hook to show that a wrong kernel is
// caught.
#include "dispatch/plan/plan.h"
#include "variants/matmul/variant.h"
#include "variants/threads/team.h"

#include <pthread.h>
#include <stdlib.h>

const struct qt_candidate *__real_qt_plan_lookup(const struct qt_plan *plan, bool has_pack,
                                                 int64_t n, int threads);

static struct qt_matmul_variant *sabotaged;

static void run_wrongly(const struct qt_matmul_variant *variant,
                        const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                        int ith, int nth) {
    qt_matmul_run(qt_matmul_variant_at((int)(variant - sabotaged)), problem, workspace, ith, nth);
    qt_barrier(workspace, nth);
    for (int p = 0; ith == 0 && p < problem->product_count; p++) {
        const struct qt_product *product = &problem->products[p];
        for (int64_t c = 0; c < product->n; c++) {
            float *y = qt_output_column(product, c);
            for (int64_t row = 1; row < problem->m; row += 4)
                y[row] = -y[row];
        }
    }
}

static void copy_registry(void) {
    sabotaged = calloc((size_t)qt_matmul_variant_count(), sizeof *sabotaged);
    if (!sabotaged)
        abort();
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        sabotaged[i] = *qt_matmul_variant_at(i);
        sabotaged[i].run = run_wrongly;
    }
}

const struct qt_candidate *__wrap_qt_plan_lookup(const struct qt_plan *plan, bool has_pack,
                                                 int64_t n, int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, copy_registry);
    const struct qt_candidate *chosen = __real_qt_plan_lookup(plan, has_pack, n, threads);
    for (int i = 0; i < qt_matmul_variant_count(); i++)
        if (&qt_matmul_variant_at(i)->candidate == chosen)
            return &sabotaged[i].candidate;
    return chosen;
}
