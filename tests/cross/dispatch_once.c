// Multiplies random operands through libqtune, checks the result, and prints the variant that ran.
//
// usage: dispatch_once DATABASE FORMAT M K N
#include "dispatch/qtune.h"
#include "tests/dispatch/require.h"
#include "variants/matmul/reference.h"
#include "variants/random/random.h"

#include <stdio.h>
#include <stdlib.h>

qt_matmul_run_fn __real_qt_matmul_drive, __wrap_qt_matmul_drive;

void __wrap_qt_matmul_drive(const struct qt_matmul_variant *variant,
                            const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                            int ith, int nth) {
    puts(variant->candidate.name);
    __real_qt_matmul_drive(variant, problem, workspace, ith, nth);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 6);
    const int format = qt_format_named(argv[2]);
    const int64_t m = atoi(argv[3]), k = atoi(argv[4]), n = atoi(argv[5]);
    REQUIRE(format >= 0);
    const size_t row_bytes = qt_row_bytes(format, k);
    void *blocks = malloc(m * row_bytes);
    float *x = malloc(n * k * sizeof *x), *y = calloc(n * m, sizeof *y);
    REQUIRE(blocks && x && y);
    uint64_t seed = 1;
    qt_random_weights(format, &seed, blocks, m * k);
    qt_random_activations(&seed, x, n * k);

    qtune_dispatcher *dispatcher;
    qtune_team *team;
    qtune_weight *weight;
    REQUIRE(!qtune_open(argv[1], &dispatcher) && !qtune_team_new(1, &team));
    REQUIRE(!qtune_weight_prepare(dispatcher, argv[2], blocks, m * row_bytes, m, k, 1, &weight));
    REQUIRE(!qtune_multiply(team, 0, weight, n, x, k, y, m));

    const struct qt_product product = {.n = n, .x = x, .y = y, .x_stride = k, .y_stride = m};
    const struct qt_matmul_problem problem = {.format = format, .m = m, .k = k};
    struct qt_mismatch mismatch;
    REQUIRE(qt_check_product(&problem, &product, blocks, row_bytes, 64, &mismatch));

    qtune_weight_free(weight);
    qtune_team_free(team);
    qtune_close(dispatcher);
    free(blocks), free(x), free(y);
    return 0;
}
