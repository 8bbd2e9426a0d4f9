// A program that is written against the qtune.h of version 0.1.0, and linked to today's library.
#include "tests/released/include/qtune.h"
#include "tests/support/unit.h"

#include <pthread.h>
#include <string.h>

enum { M = 19, K = 64, N = 3, X_STRIDE = K + 5, Y_STRIDE = M + 2, THREADS = 2, UNTOUCHED = -7 };

struct q8_0_block {
    uint16_t scale;
    int8_t codes[32];
};

static struct q8_0_block blocks[M][K / 32];
static float x[N][X_STRIDE], y[N][Y_STRIDE];
static qtune_dispatcher *dispatcher;
static qtune_team *team;
static qtune_weight *weight;

// The activations are integers and each block of them reaches 127, so no step rounds.
static void fill_operands(void) {
    for (int i = 0; i < K; i++) {
        for (int r = 0; r < M; r++) {
            blocks[r][i / 32].scale = 0x3800; // 0.5
            blocks[r][i / 32].codes[i % 32] = (int8_t)((r * 31 + i * 7) % 41 - 20);
        }
        for (int c = 0; c < N; c++)
            x[c][i] = (float)(i % 32 == c ? 127 : (c * 13 + i * 5) % 23 - 11);
    }
    for (int c = 0; c < N; c++)
        for (int r = 0; r < Y_STRIDE; r++)
            y[c][r] = UNTOUCHED;
}

static int open_all(void **state) {
    (void)state;
    fill_operands();
    return qtune_open("/nonexistent/tuning.db", &dispatcher) || qtune_team_new(THREADS, &team) ||
           qtune_weight_prepare(dispatcher, "q8_0", blocks, sizeof blocks, M, K, THREADS, &weight);
}

static int close_all(void **state) {
    (void)state;
    qtune_weight_free(weight);
    qtune_team_free(team);
    qtune_close(dispatcher);
    qtune_weight_free(NULL);
    qtune_team_free(NULL);
    qtune_close(NULL);
    return 0;
}

static qtune_status multiply(int thread) {
    return qtune_multiply(team, thread, weight, N, (float *)x, X_STRIDE, (float *)y, Y_STRIDE);
}

static void *second_thread(void *status) {
    *(qtune_status *)status = multiply(1);
    return NULL;
}

static void multiplies_on_two_threads(void **state) {
    (void)state;
    pthread_t thread;
    qtune_status second;
    assert_int_equal(pthread_create(&thread, NULL, second_thread, &second), 0);
    assert_int_equal(multiply(0), QTUNE_OK);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(second, QTUNE_OK);
    for (int c = 0; c < N; c++)
        for (int r = 0; r < Y_STRIDE; r++) {
            float expected = r < M ? 0 : UNTOUCHED;
            for (int i = 0; r < M && i < K; i++) {
                const int8_t code = blocks[r][i / 32].codes[i % 32];
                expected += 0.5f * (float)code * x[c][i];
            }
            assert_true(y[c][r] == expected);
        }
}

static void statuses_keep_their_numbers(void **state) {
    (void)state;
    qtune_team *no_team;
    qtune_weight *no_weight;
    assert_int_equal(qtune_team_new(0, &no_team), QTUNE_ERROR_ARGUMENT);
    assert_int_equal(multiply(THREADS), QTUNE_ERROR_ARGUMENT);
    assert_int_equal(
        qtune_weight_prepare(dispatcher, "Q8_0", blocks, sizeof blocks - 1, M, K, 1, &no_weight),
        QTUNE_ERROR_ARGUMENT);
    assert_int_equal(
        qtune_weight_prepare(dispatcher, "Q9_9", blocks, sizeof blocks, M, K, 1, &no_weight),
        QTUNE_ERROR_FORMAT);
    assert_non_null(strstr(qtune_status_text(QTUNE_ERROR_MEMORY), "memory"));
}

static void describes_itself(void **state) {
    (void)state;
    assert_in_range(qtune_version()[0], '0', '9');
    assert_non_null(strstr(qtune_notice(dispatcher), "defaults"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_on_two_threads),
        cmocka_unit_test(statuses_keep_their_numbers),
        cmocka_unit_test(describes_itself),
    };
    return cmocka_run_group_tests(tests, open_all, close_all);
}
