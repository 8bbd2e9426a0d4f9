// How the work of a product is cut and shared out, on simulated teams.
#include "tests/many_cores/simulation.h"
#include "tests/support/unit.h"
#include "variants/matmul/parameters.h"
#include "variants/random/random.h"

#include <stdlib.h>

static const struct blocking GEMV = {16, 1, 8, false}, SPLIT = {16, 1, 8, true},
                             GEMM = {32, 6, 2, false};

static int draw(uint64_t *seed, int least, int most) {
    return least + (int)(qt_random(seed) % (most - least + 1));
}

enum { MOST_ROW_TILES = 24, MOST_COLUMNS = 700, MOST_PRODUCTS = 12 };

struct coverage {
    int tile_rows, parts;
    uint16_t done[MOST_PRODUCTS][MOST_COLUMNS][MOST_ROW_TILES]; // a bit for each part
};

static double cover(void *context, const struct turn *turn) {
    struct coverage *coverage = context;
    const struct qt_matmul_piece *piece = &turn->piece;
    assert_true(piece->rows > 0 && piece->first_row % coverage->tile_rows == 0);
    coverage->parts = turn->parts;
    for (int c = 0; c < piece->block.columns; c++)
        for (int row = 0; row < piece->rows; row += coverage->tile_rows) {
            uint16_t *done = &coverage->done[turn->product][piece->block.first + c]
                                            [(piece->first_row + row) / coverage->tile_rows];
            if (*done >> piece->part & 1)
                fail_msg("a part of an output is computed twice");
            *done |= 1 << piece->part;
        }
    return 0;
}

static void assert_covered_once(const struct team *team, const struct workload *workload) {
    struct coverage *coverage = calloc(1, sizeof *coverage);
    assert_non_null(coverage);
    coverage->tile_rows = workload->blocking.rows;
    simulate(team, workload, cover, coverage);
    for (int p = 0; p < workload->product_count; p++)
        for (int c = 0; c < QT_MIN(workload->products[p].n + 1, MOST_COLUMNS); c++)
            for (int tile = 0; tile < MOST_ROW_TILES; tile++) {
                const bool exists =
                    c < workload->products[p].n && tile * coverage->tile_rows < workload->m;
                if (coverage->done[p][c][tile] != (exists ? (1 << coverage->parts) - 1 : 0))
                    fail_msg("column %d of product %d, tile %d", c, p, tile);
            }
    free(coverage);
}

// The runs follow one another on one workspace, some of them with fewer threads than it has.
static void every_output_is_computed_once_on_any_team(void **state) {
    (void)state;
    const struct blocking blockings[] = {GEMV, SPLIT, GEMM, {48, 4, 1, false}, {16, 4, 2, true}};
    uint64_t seed = 1;
    for (int turn = 0; turn < 12; turn++) {
        int nodes[MOST_THREADS];
        const int threads = draw(&seed, 1, turn % 2 ? 6 : 40), node_count = draw(&seed, 1, 5);
        for (int i = 0; i < threads; i++)
            nodes[i] = 8 * draw(&seed, 0, node_count - 1);
        struct team team = team_new(threads, nodes);
        for (int i = 0; i < threads; i++)
            team.speeds[i] = draw(&seed, 1, 9);
        for (int run = 0; run < 30; run++) {
            const struct blocking blocking = blockings[draw(&seed, 0, QT_COUNT(blockings) - 1)];
            const int m = draw(&seed, 1, MOST_ROW_TILES * blocking.rows);
            const int k = QT_SUPERBLOCK * draw(&seed, 1, 64);
            const int experts = run % 2 ? draw(&seed, 2, MOST_PRODUCTS) : 1;
            const int tokens = draw(&seed, 1, (int[]){2, 40, MOST_COLUMNS}[run % 3]);
            struct workload workload = workload_new(blocking, m, k, experts, tokens, seed);
            for (int i = 0; i < QT_MATMUL_PARAMETERS; i++)
                workload.parameters.values[i] = draw(&seed, 0, 1) ? 1 << draw(&seed, 0, 24) : 0;
            team.threads = run % 4 == 3 ? draw(&seed, 1, threads) : threads;
            assert_covered_once(&team, &workload);
        }
        team_free(&team);
    }
}

static void seats_are_in_the_order_of_the_nodes(void **state) {
    (void)state;
    struct team team = team_new(7, (const int[]){252, 0, 8, 0, 252, 0, 8});
    assert_memory_equal(team.nodes, ((const int[]){0, 0, 0, 8, 8, 252, 252}), 7 * sizeof(int));
    const struct qt_seating *seating = qt_seating_of(team.workspace, 7);
    assert_int_equal(seating->node_count, 3);
    assert_memory_equal(seating->nodes, ((const int[]){0, 8, 252}), 3 * sizeof(int));
    assert_memory_equal(seating->first_seats, ((const int[]){0, 3, 5, 7}), 4 * sizeof(int));
    assert_null(qt_seating_of(team.workspace, 6));
    qt_unseat(team.workspace);
    assert_null(qt_seating_of(team.workspace, 7));
    team_free(&team);

    int nodes[QT_MAX_NODES + 1];
    for (int i = 0; i <= QT_MAX_NODES; i++)
        nodes[i] = QT_MAX_NODES - i;
    team = team_new(QT_MAX_NODES + 1, nodes);
    assert_null(qt_seating_of(team.workspace, team.threads));
    assert_memory_equal(team.nodes, nodes, sizeof nodes);
    team_free(&team);
}

static void a_thread_looks_at_no_more_shares_in_a_larger_team(void **state) {
    (void)state;
    const struct workload workload = workload_new(GEMV, 14336, 4096, 1, 1, 1);
    struct team small = team_new(12, NULL), large = team_new(MOST_THREADS, NULL);
    const int visits = simulate(&small, &workload, NULL, NULL).most_visits;
    assert_in_range(visits, 2, small.threads - 1);
    assert_int_equal(simulate(&large, &workload, NULL, NULL).most_visits, visits);
    team_free(&small);
    team_free(&large);
}

static void a_prompt_for_128_experts_is_one_round(void **state) {
    (void)state;
    for (int threads = 2; threads <= 128; threads *= 8) {
        struct team team = team_new(threads, NULL);
        const struct workload workload = workload_new(GEMM, 768, 2048, 128, 512, 1);
        assert_int_equal(simulate(&team, &workload, NULL, NULL).rounds, 1);
        team_free(&team);
    }
}

static void few_rows_feed_all_threads_only_if_k_is_split(void **state) {
    (void)state;
    struct team team = team_new(128, NULL);
    struct workload workload = workload_new(GEMV, 512, 4096, 1, 1, 1);
    const double whole = simulate(&team, &workload, NULL, NULL).time;
    workload.blocking = SPLIT;
    assert_true(simulate(&team, &workload, NULL, NULL).time <= whole / 4);
    team_free(&team);
}

static void a_small_product_can_be_kept_to_a_few_threads_of_each_node(void **state) {
    (void)state;
    int nodes[32], working[2] = {0};
    for (int i = 0; i < 32; i++)
        nodes[i] = i % 2;
    struct team team = team_new(32, nodes);
    struct workload workload = workload_new(GEMV, 1024, 1024, 1, 1, 1);
    workload.parameters.values[QT_THREAD_WEIGHTS] = 1024 * 1024 / 6;
    const struct outcome outcome = simulate(&team, &workload, NULL, NULL);
    for (int seat = 0; seat < team.threads; seat++)
        working[team.nodes[seat]] += outcome.work[seat] > 0;
    assert_int_equal(working[0], 3);
    assert_int_equal(working[1], 3);
    team_free(&team);
}

// Even shares would take 1.4 to 1.7 times as long as the ideal. What is left is the last piece, an
// eighth of an even share or a little more, on a slow core.
static void unequal_cores_do_unequal_shares(void **state) {
    (void)state;
    const struct { int threads, fast; } machines[] = {{8, 4}, {24, 8}, {20, 10}, {64, 32}};
    const struct workload workloads[] = {workload_new(GEMM, 4096, 4096, 1, 512, 1),
                                         workload_new(GEMV, 14336, 4096, 1, 1, 1),
                                         workload_new(GEMM, 768, 2048, 128, 512, 1)};
    for (size_t i = 0; i < QT_COUNT(machines); i++) {
        struct team team = team_new(machines[i].threads, NULL);
        double speed = 0;
        for (int seat = 0; seat < team.threads; seat++)
            speed += team.speeds[seat] = seat < machines[i].fast ? 2.3 : 1;
        for (size_t w = 0; w < QT_COUNT(workloads); w++) {
            const struct outcome outcome = simulate(&team, &workloads[w], NULL, NULL);
            const double slowness = outcome.time / (outcome.mean_work * team.threads / speed);
            if (slowness > 1 + speed / team.threads / 7.5)
                fail_msg("%d fast of %d cores: %.3f times the ideal", machines[i].fast,
                         team.threads, slowness);
        }
        team_free(&team);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_output_is_computed_once_on_any_team),
        cmocka_unit_test(seats_are_in_the_order_of_the_nodes),
        cmocka_unit_test(a_thread_looks_at_no_more_shares_in_a_larger_team),
        cmocka_unit_test(a_prompt_for_128_experts_is_one_round),
        cmocka_unit_test(few_rows_feed_all_threads_only_if_k_is_split),
        cmocka_unit_test(a_small_product_can_be_kept_to_a_few_threads_of_each_node),
        cmocka_unit_test(unequal_cores_do_unequal_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
