// Multiplies a Q8_0 matrix by two columns of activations, on two threads.
#include <pthread.h>
#include <qtune.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 4, K = 64, N = 2, THREADS = 2 };

// As in a GGUF file: 32 weights, each an fp16 scale times its code.
struct q8_0 {
    uint16_t scale;
    int8_t codes[32];
};

static struct q8_0 blocks[M][K / 32];
static float x[N][K], y[N][M];
static qtune_team *team;
static qtune_weight *weight;

static void check(qtune_status status) {
    if (status != QTUNE_OK) {
        fprintf(stderr, "qtune: %s\n", qtune_status_text(status));
        exit(EXIT_FAILURE);
    }
}

// Each weight of row r is (r + 1) / 2, and each activation of column c is c + 1.
static void fill_operands(void) {
    for (int i = 0; i < K; i++) {
        for (int r = 0; r < M; r++) {
            blocks[r][i / 32].scale = 0x3800; // 0.5
            blocks[r][i / 32].codes[i % 32] = (int8_t)(r + 1);
        }
        for (int c = 0; c < N; c++)
            x[c][i] = (float)(c + 1);
    }
}

static void *multiply(void *thread) {
    check(qtune_multiply(team, *(int *)thread, weight, N, (float *)x, K, (float *)y, M));
    return NULL;
}

int main(void) {
    fill_operands();
    qtune_dispatcher *dispatcher;
    check(qtune_open(NULL, &dispatcher));
    fprintf(stderr, "qtune %s: %s\n", qtune_version(), qtune_notice(dispatcher));
    check(qtune_team_new(THREADS, &team));
    check(qtune_weight_prepare(dispatcher, "Q8_0", blocks, sizeof blocks, M, K, THREADS, &weight));

    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        if (pthread_create(&threads[i], NULL, multiply, &numbers[i]) != 0)
            exit(EXIT_FAILURE);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int c = 0; c < N; c++)
        printf("%.1f %.1f %.1f %.1f\n", y[c][0], y[c][1], y[c][2], y[c][3]);

    qtune_weight_free(weight);
    qtune_team_free(team);
    qtune_close(dispatcher);
    return EXIT_SUCCESS;
}
