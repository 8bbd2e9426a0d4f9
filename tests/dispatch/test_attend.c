// Attention through libqtune's public header, against sums that are written out here.
#include "dispatch/qtune.h"
#include "tests/dispatch/child.h"
#include "variants/random/random.h"

#include <math.h>
#include <pthread.h>

enum {
    STREAMS = 2,
    N = 3,
    HEADS = 4,
    KV_HEADS = 2,
    SIZE = 16,
    CELLS = 9,
    COLUMNS = 5,
    THREADS = 3
};
enum { MINUS_INFINITY = 0xfc00 };

static float q[STREAMS][N][HEADS][SIZE], output[STREAMS][N][HEADS][SIZE];
static float k[CELLS][KV_HEADS][SIZE], v[CELLS][KV_HEADS][SIZE];
static const int32_t kv_rows[STREAMS][COLUMNS] = {{8, 1, 4, 2, -1}, {0, 3, 3, 7, 6}};
static const uint16_t mask[N][COLUMNS] = {{0, MINUS_INFINITY}, {[3] = MINUS_INFINITY}};
static const float sinks[HEADS] = {0, 1, -1, 2};

// The streams share the cache and the mask.
static const qtune_attention problem = {
    .n = N,
    .heads = HEADS,
    .streams = STREAMS,
    .q = q[0][0][0],
    .q_token_stride = sizeof q[0][0],
    .q_head_stride = sizeof q[0][0][0],
    .q_stream_stride = sizeof q[0],
    .k = {"f32", k, SIZE, KV_HEADS, sizeof k[0], sizeof k[0][0], 0},
    .v = {"F32", v, SIZE, KV_HEADS, sizeof v[0], sizeof v[0][0], 0},
    .cells = CELLS,
    .scale = 0.25f,
    .output = output[0][0][0],
    .mask = mask[0],
    .mask_token_stride = sizeof mask[0],
    .kv_rows = kv_rows[0],
    .columns = COLUMNS,
    .sinks = sinks,
};

static double expected(int stream, int token, int head, int at) {
    double total = exp(sinks[head]), sum = 0;
    for (int column = 0; column < COLUMNS; column++) {
        const int cell = kv_rows[stream][column], kv_head = head / (HEADS / KV_HEADS);
        if (cell < 0 || mask[token][column])
            continue;
        double logit = 0;
        for (int i = 0; i < SIZE; i++)
            logit += 0.25 * q[stream][token][head][i] * k[cell][kv_head][i];
        total += exp(logit);
        sum += exp(logit) * v[cell][kv_head][at];
    }
    return sum / total;
}

static qtune_dispatcher *dispatcher;
static qtune_team *team;

// Each thread reads the result as soon as it returns, with no barrier of its own.
static void *attend(void *thread) {
    REQUIRE(!qtune_attend(team, *(int *)thread, dispatcher, &problem));
    for (int row = 0; row < STREAMS * N * HEADS; row++) {
        const int stream = row / HEADS / N, token = row / HEADS % N, head = row % HEADS;
        for (int at = 0; at < SIZE; at++)
            REQUIRE(fabs(output[stream][token][head][at] - expected(stream, token, head, at)) <
                    1e-5);
    }
    return NULL;
}

static void fill(void *floats, size_t bytes, uint64_t seed) {
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        ((float *)floats)[i] = (float)(qt_random(&seed) % 2001) / 1000 - 1;
}

static void a_team_attends(void) {
    fill(q, sizeof q, 1), fill(k, sizeof k, 2), fill(v, sizeof v, 3);
    REQUIRE(!qtune_open(NULL, &dispatcher) && !qtune_team_new(THREADS, &team));
    pthread_t ids[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        REQUIRE(!pthread_create(&ids[i], NULL, attend, &numbers[i]));
    }
    for (int i = 0; i < THREADS; i++)
        REQUIRE(!pthread_join(ids[i], NULL));
    qtune_team_free(team);
    qtune_close(dispatcher);
}

static void gives_the_written_out_sums(void **state) {
    (void)state;
    RUN(a_team_attends, "QTUNE_VARIANT=");
    RUN(a_team_attends, "QTUNE_VARIANT=attention-tiles");
    RUN(a_team_attends, "QTUNE_ISA=portable");
}

#define REQUIRE_STATUS(change, status)                                                             \
    do {                                                                                           \
        qtune_attention a = problem;                                                               \
        change;                                                                                    \
        REQUIRE(qtune_attend(team, 0, dispatcher, &a) == (status));                                \
    } while (0)

static void mistakes(void) {
    REQUIRE(!qtune_open(NULL, &dispatcher) && !qtune_team_new(1, &team));
    REQUIRE_STATUS(a.k.type = "Q4_K", QTUNE_ERROR_FORMAT);
    REQUIRE_STATUS(a.v.type = "Q8_0", QTUNE_ERROR_FORMAT); // half a block
    REQUIRE_STATUS(a.k.type = NULL, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.v.data = NULL, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.output = NULL, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.k.heads = 3, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.k.heads = 0, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.k.head_size = 12, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.streams = 0, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.n = -1, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.q_head_stride = 2, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.scale = NAN, QTUNE_ERROR_ARGUMENT);
    REQUIRE_STATUS(a.n = 0, QTUNE_OK);
    REQUIRE(qtune_attend(team, 1, dispatcher, &problem) == QTUNE_ERROR_ARGUMENT);
    REQUIRE(qtune_attend(team, 0, NULL, &problem) == QTUNE_ERROR_ARGUMENT);
    qtune_team_free(team);
    qtune_close(dispatcher);
}

static void names_each_mistake(void **state) {
    (void)state;
    RUN(mistakes, AS_USUAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_the_written_out_sums),
        cmocka_unit_test(names_each_mistake),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
