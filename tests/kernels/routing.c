#include "tests/kernels/routing.h"

#include <string.h>

#include "kernels/bytes.h"
#include "tests/support/unit.h"
#include "variants/matmul/parameters.h"

const struct qt_parameters smallest_portions = {{[QT_PORTION_WEIGHTS] = 1}};

struct routing dense_routing(int n) {
    struct routing routing = {.products = 1, .n = {n}};
    assert_in_range(n, 0, MAX_ROUTED);
    for (int i = 0; i < n; i++)
        routing.columns[i] = i;
    return routing;
}

static int first_row_of(const struct trial *t, int product) {
    return product % QT_DIV_UP(t->m, EXPERT_ROWS) * EXPERT_ROWS;
}

static void check_outputs(const struct trial *t, const struct routing *routing,
                          const struct routed_run *run, const struct qt_product *products) {
    for (int p = 0, at = 0; p < routing->products; p++) {
        for (int c = 0; c < routing->n[p]; c++, at++) {
            const float *y = qt_output_column(&products[p], c);
            const struct qt_expected *expected =
                t->expected + routing->columns[at] * t->m + first_row_of(t, p);
            for (int row = 0; row < run->m; row++)
                if (!is_as_expected(y[row], expected[row]))
                    fail_msg("%s on %s, m = %d, %d threads: product %d of %d, row %d of column "
                             "%d is %.9g, not %.9g",
                             run->variant->candidate.name, qt_formats[t->format].name, run->m,
                             run->threads, p, routing->products, row, c, y[row],
                             expected[row].value);
            assert_int_equal(qt_load32(y - 1), UINT32_MAX);
        }
    }
}

void run_routed(struct trial *t, const struct routing *routing, struct routed_run run) {
    static struct qt_product products[MAX_PRODUCTS];
    static int64_t x_offsets[MAX_ROUTED], y_offsets[MAX_ROUTED];
    const enum qt_layout layout = run.variant->layout;
    const uint8_t *weights = trial_weights(t, layout);
    int total = 0;
    for (int p = 0; p < routing->products; p++)
        total += routing->n[p];

    // The columns of y are in reverse order, each after a float that must stay as it is.
    const size_t y_bytes = QT_MAX(total * (run.m + 1), 1) * sizeof(float);
    float *y = memset(guarded_new(y_bytes, GUARD_AFTER), 0xff, y_bytes);
    for (int at = 0; at < total; at++) {
        x_offsets[at] = routing->columns[at] * t->x_stride;
        y_offsets[at] = (total - 1 - at) * (run.m + 1) + 1;
    }
    for (int p = 0, at = 0; p < routing->products; at += routing->n[p++]) {
        const int row = first_row_of(t, p);
        const size_t offset = layout == QT_NATIVE ? row * t->row_stride
                                                  : qt_matrix_bytes(t->format, layout, row, t->k);
        products[p] = (struct qt_product){.weights = weights + offset,
                                          .n = routing->n[p],
                                          .x = run.x ? run.x : t->x,
                                          .y = y,
                                          .x_offsets = x_offsets + at,
                                          .y_offsets = y_offsets + at};
    }
    struct qt_matmul_problem problem = {t->format,
                                        run.m,
                                        t->k,
                                        t->row_stride,
                                        products,
                                        routing->products,
                                        .activation_tag = run.tag,
                                        .parameters = &smallest_portions};
    if (!run.hides_sources)
        problem.sources = (struct qt_sources){products->x, t->n, t->x_stride};
    run_on_threads(run.variant, &problem, run.workspace, run.threads);
    check_outputs(t, routing, &run, products);
    guarded_free(y, y_bytes);
}
