// libqtune through its public header.
#include "dispatch/qtune.h"
#include "tests/dispatch/child.h"
#include "tests/dispatch/shortage.h"
#include "variants/matmul/reference.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { M = 19, K = 256, N = 5, X_STRIDE = K + 3, Y_STRIDE = M + 2, THREADS = 2, TEAMS = 2 };

static uint8_t blocks[M * K * sizeof(float) + 1];
static float x[N * X_STRIDE];

static qtune_status prepare(qtune_dispatcher *dispatcher, enum qt_format_id format,
                            qtune_weight **weight) {
    uint64_t seed = format;
    qt_random_weights(format, &seed, blocks + 1, M * K);
    qt_random_activations(&seed, x, QT_COUNT(x));
    for (size_t i = 0; format == QT_BF16 && i < QT_COUNT(x); i++)
        x[i] = qt_round_to_bf16(x[i]); // which only some variants would do
    return qtune_weight_prepare(dispatcher, qt_formats[format].name, blocks + 1,
                                qt_row_bytes(format, M * K), M, K, THREADS, weight);
}

static bool is_right(enum qt_format_id format, int64_t n, float *y) {
    const struct qt_product product = {
        .n = n, .x = x, .y = y, .x_stride = X_STRIDE, .y_stride = Y_STRIDE};
    const struct qt_matmul_problem problem = {.format = format, .m = M, .k = K};
    struct qt_mismatch mismatch;
    return qt_check_product(&problem, &product, blocks + 1, qt_row_bytes(format, K), 8, &mismatch);
}

struct member {
    pthread_t id;
    qtune_team *team;
    int thread;
    qtune_weight *weight;
    enum qt_format_id format;
    float (*y)[N * Y_STRIDE];
};

// Each thread reads the result as soon as it returns, with no barrier of its own.
static void *multiply_twice(void *argument) {
    const struct member *member = argument;
    for (int round = 0; round < 2; round++) {
        const int64_t n = round ? N : 1;
        REQUIRE(!qtune_multiply(member->team, member->thread, member->weight, n, x, X_STRIDE,
                                member->y[round], Y_STRIDE));
        REQUIRE(is_right(member->format, n, member->y[round]));
    }
    return NULL;
}

static void teams_share_weights(void) {
    qtune_dispatcher *dispatcher;
    qtune_team *teams[TEAMS];
    REQUIRE(!qtune_open(NULL, &dispatcher));
    for (int t = 0; t < TEAMS; t++)
        REQUIRE(!qtune_team_new(THREADS, &teams[t]));
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        qtune_weight *weight;
        REQUIRE(!prepare(dispatcher, format, &weight));
        float y[TEAMS][2][N * Y_STRIDE] = {0};
        struct member members[TEAMS * THREADS];
        for (int i = 0; i < TEAMS * THREADS; i++) {
            members[i] =
                (struct member){0, teams[i % TEAMS], i / TEAMS, weight, format, y[i % TEAMS]};
            REQUIRE(!pthread_create(&members[i].id, NULL, multiply_twice, &members[i]));
        }
        for (int i = 0; i < TEAMS * THREADS; i++)
            pthread_join(members[i].id, NULL);
        REQUIRE(y[0][1][M] == 0 && y[0][0][Y_STRIDE] == 0);
        qtune_weight_free(weight);
    }
    for (int t = 0; t < TEAMS; t++)
        qtune_team_free(teams[t]);
    qtune_close(dispatcher);
}

static void multiplies_every_format_in_silence(void **state) {
    (void)state;
    static const char *const settings[] = {"QTUNE_VARIANT=", PACKED, "QTUNE_PACK_MB=0"};
    for (size_t i = 0; i < QT_COUNT(settings); i++) {
        RUN(teams_share_weights, settings[i], "QTUNE_LOG=2");
        assert_string_equal(child_log(), "");
        assert_false(child_wrote_stats());
    }
}

static void bad_arguments(void) {
    qtune_dispatcher *dispatcher;
    qtune_weight *weight, *none;
    qtune_team *team;
    float y[N * M];
    const qtune_status bad = QTUNE_ERROR_ARGUMENT;
    REQUIRE(qtune_open(NULL, NULL) == bad && !qtune_open("log", &dispatcher));
    REQUIRE(strstr(qtune_notice(dispatcher), "log") &&
            strstr(qtune_notice(dispatcher), "QTUNE_ISA"));
    REQUIRE(qtune_team_new(0, &team) == bad && !team && qtune_team_new(4097, &team) == bad);

    REQUIRE(qtune_weight_prepare(dispatcher, "F64", blocks, 64, 1, 32, 1, &none) ==
            QTUNE_ERROR_FORMAT);
    REQUIRE(qtune_weight_prepare(dispatcher, "Q4_K", blocks, 0, 1, 32, 1, &none) ==
            QTUNE_ERROR_FORMAT);
    REQUIRE(qtune_weight_prepare(dispatcher, "Q4_0", blocks, 35, 2, 32, 1, &none) == bad);
    REQUIRE(qtune_weight_prepare(dispatcher, "Q4_0", blocks, 18, INT64_MAX, 32, 1, &none) == bad);
    REQUIRE(qtune_weight_prepare(dispatcher, "Q4_0", blocks, 18, 1, -32, 1, &none) == bad);
    REQUIRE(qtune_weight_prepare(dispatcher, "Q4_0", NULL, 18, 1, 32, 1, &none) == bad && !none);

    REQUIRE(!prepare(dispatcher, QT_Q4_0, &weight) && !qtune_team_new(1, &team));
    REQUIRE(qtune_multiply(team, 1, weight, 1, x, K, y, M) == bad);
    REQUIRE(qtune_multiply(team, 0, weight, -1, x, K, y, M) == bad);
    REQUIRE(qtune_multiply(team, 0, weight, 2, x, K - 1, y, M) == bad);
    REQUIRE(qtune_multiply(team, 0, weight, 2, x, K, y, M - 1) == bad);
    REQUIRE(qtune_multiply(team, 0, weight, INT64_MAX, x, K, y, M) == bad);
    REQUIRE(qtune_multiply(team, 0, weight, 1, NULL, K, y, M) == bad);
    REQUIRE(qtune_multiply(team, 0, weight, 0, NULL, 0, NULL, 0) == QTUNE_OK);
    REQUIRE(*qtune_status_text(bad) && *qtune_status_text((qtune_status)99));
    qtune_weight_free(weight);
    qtune_team_free(team);
    qtune_close(dispatcher);
}

static void refuses_bad_arguments(void **state) {
    (void)state;
    RUN(bad_arguments, "QTUNE_ISA=abacus");
    assert_string_equal(child_log(), "");
}

static void short_of_memory(void) {
    int errors = 0;
    for (int granted = 0, failed = true; failed; granted++) {
        qtune_dispatcher *dispatcher = NULL;
        qtune_weight *weight = NULL;
        qtune_team *team = NULL;
        float y[N * Y_STRIDE];
        shortage_begin(granted);
        qtune_status status = qtune_open(NULL, &dispatcher);
        status = status ? status : qtune_team_new(1, &team);
        status = status ? status : prepare(dispatcher, QT_Q4_K, &weight);
        status = status ? status : qtune_multiply(team, 0, weight, N, x, X_STRIDE, y, Y_STRIDE);
        failed = shortage_end();
        REQUIRE(status ? failed && status == QTUNE_ERROR_MEMORY : is_right(QT_Q4_K, N, y));
        errors += status != QTUNE_OK;
        qtune_weight_free(weight);
        qtune_team_free(team);
        qtune_close(dispatcher);
    }
    REQUIRE(errors >= 7);
}

static void any_failed_allocation_is_an_error_or_a_fallback(void **state) {
    (void)state;
    RUN(short_of_memory, PACKED);
    assert_string_equal(child_log(), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_every_format_in_silence),
        cmocka_unit_test(refuses_bad_arguments),
        cmocka_unit_test(any_failed_allocation_is_an_error_or_a_fallback),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
