#include "tests/many_cores/simulation.h"

#include "tests/support/unit.h"
#include "variants/random/random.h"

#include <math.h>
#include <pthread.h>

// The model. Time is counted in multiply-adds. A thread reads weights while it multiplies, and
// reading one takes as long as multiplying it by so many columns, or twice that from another node.
static const double COLUMNS_PER_READ = 5, COLUMNS_PER_UNPACK = 2;

struct arrival {
    struct team *team;
    pthread_t thread;
    int ith, node;
};

static _Thread_local int own_node;

static int node_of_thread(void) {
    return own_node;
}

static void *arrive(void *argument) {
    const struct arrival *arrival = argument;
    struct team *team = arrival->team;
    own_node = arrival->node;
    team->nodes[qt_take_seat(team->workspace, node_of_thread, arrival->ith, team->threads)] =
        own_node;
    return NULL;
}

struct team team_new(int threads, const int *nodes) {
    struct team team = {qt_workspace_new(), .threads = threads};
    assert_true(team.workspace && qt_workspace_reserve(team.workspace, 0, 0, threads));
    for (int i = 0; i < threads; i++) {
        team.speeds[i] = 1;
        team.nodes[i] = nodes ? -1 : 0;
    }
    struct arrival arrivals[MOST_THREADS];
    for (int i = 0; nodes && i < threads; i++) {
        arrivals[i] = (struct arrival){&team, .ith = i, .node = nodes[i]};
        assert_int_equal(pthread_create(&arrivals[i].thread, NULL, arrive, &arrivals[i]), 0);
    }
    for (int i = 0; nodes && i < threads; i++)
        pthread_join(arrivals[i].thread, NULL);
    return team;
}

void team_free(struct team *team) {
    qt_workspace_free(team->workspace);
}

// The square makes the first expert about eleven times as popular as the mean of 128.
static int draw_expert(uint64_t *seed, int experts) {
    const double uniform = (double)(qt_random(seed) % 4096) / 4096;
    return (int)(uniform * uniform * experts);
}

struct workload workload_new(struct blocking blocking, int64_t m, int64_t k, int experts,
                             int tokens, uint64_t seed) {
    struct workload workload = {blocking, m, k, .product_count = experts};
    for (int token = 0; token < tokens; token++) {
        bool used[MOST_EXPERTS] = {false};
        for (int slot = 0; slot < QT_MIN(experts, 8);) {
            const int expert = draw_expert(&seed, experts);
            slot += !used[expert];
            workload.products[expert].n += !used[expert];
            used[expert] = true;
        }
    }
    static const float inputs[MOST_EXPERTS];
    for (int i = 0; i < experts; i++)
        workload.products[i].x = inputs + (m < k ? 0 : i); // gate and up share theirs
    return workload;
}

static void never_run(const struct qt_job *job) {
    (void)job;
    fail();
}

static const struct qt_matmul_variant *variant_with(struct blocking blocking) {
    static struct qt_matmul_variant variant;
    const bool has_panel = blocking.columns > 1 && !blocking.splits_k;
    variant.layout = QT_PACKED;
    variant.stack = blocking.stack;
    variant.depth = blocking.splits_k ? 512 : has_panel ? 2048 : 0;
    variant.kernels[QT_Q4_K] = (struct qt_kernel){.rows = blocking.rows,
                                                  .columns = blocking.columns,
                                                  .activation_bytes = 320 * blocking.columns,
                                                  .unpack = has_panel ? never_run : NULL};
    return &variant;
}

struct simulation {
    const struct team *team;
    struct qt_matmul_schedule schedule;
    observer_fn *observer;
    void *context;
    double read, read_remotely;
    struct outcome outcome;
};

// Returns the time that it takes.
static double take_turn(struct simulation *s, int seat, const struct qt_matmul_piece *piece) {
    const struct qt_kernel *kernel = s->schedule.kernel;
    const struct qt_matmul_problem *problem = s->schedule.problem;
    const struct turn turn = {seat, (int)(piece->block.product - problem->products), *piece,
                              s->schedule.parts};
    const double remote = s->observer ? s->observer(s->context, &turn) : 0;
    const int rows = QT_DIV_UP(piece->rows, kernel->rows) * kernel->rows;
    const int columns = QT_DIV_UP(piece->block.columns, kernel->columns) * kernel->columns;
    const double weights = rows * (double)problem->k / turn.parts;
    s->read += weights;
    s->read_remotely += weights * remote;
    s->outcome.work[seat] += weights * fmax(columns + COLUMNS_PER_UNPACK, COLUMNS_PER_READ);
    return weights * fmax(columns + COLUMNS_PER_UNPACK, COLUMNS_PER_READ * (1 + remote)) /
           s->team->speeds[seat];
}

// The thread that is free first takes the next piece.
static void play_round(struct simulation *s, const struct qt_round *round) {
    static struct qt_cursor cursors[MOST_THREADS];
    double free_at[MOST_THREADS] = {0}, end = 0;
    const int threads = s->team->threads;
    for (int seat = 0; seat < threads; seat++)
        qt_start_cursor(&s->schedule, round, seat, &cursors[seat]);
    for (int working = threads; working;) {
        int seat = 0;
        for (int other = 1; other < threads; other++)
            if (free_at[other] < free_at[seat])
                seat = other;
        struct qt_matmul_piece piece;
        if (qt_next_piece(&cursors[seat], &piece)) {
            free_at[seat] += take_turn(s, seat, &piece);
            continue;
        }
        end = free_at[seat];
        free_at[seat] = INFINITY;
        working--;
        s->outcome.most_visits = QT_MAX(s->outcome.most_visits, cursors[seat].share.visits);
    }
    s->outcome.time += end;
    s->outcome.rounds++;
}

struct outcome simulate(const struct team *team, const struct workload *workload,
                        observer_fn *observer, void *context) {
    const struct qt_matmul_variant *variant = variant_with(workload->blocking);
    const struct qt_matmul_problem problem = {QT_Q4_K,
                                              workload->m,
                                              workload->k,
                                              .products = workload->products,
                                              .product_count = workload->product_count,
                                              .parameters = &workload->parameters};
    const struct qt_matmul_scratch scratch = qt_matmul_scratch_of(variant, QT_Q4_K, problem.k);
    struct simulation s = {team, .observer = observer, .context = context};
    assert_true(qt_matmul_schedule_of(variant, &problem, &scratch, team->workspace, team->threads,
                                      &s.schedule));
    for (struct qt_round round = {0}; !round.is_last;) {
        qt_next_round(&s.schedule, &round);
        play_round(&s, &round);
    }
    for (int seat = 0; seat < team->threads; seat++) {
        qt_leave(team->workspace, seat, team->threads, &(struct qt_leftover){0});
        s.outcome.mean_work += s.outcome.work[seat] / team->threads;
        s.outcome.most_work = fmax(s.outcome.most_work, s.outcome.work[seat]);
    }
    s.outcome.local_share = 1 - s.read_remotely / s.read;
    return s.outcome;
}
