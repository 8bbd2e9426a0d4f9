#include "tuner/measure/pool.h"

#include "dispatch/numa/numa.h"
#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "variants/threads/workspace.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct member {
    struct qt_pool *pool;
    pthread_t thread;
};

struct qt_pool {
    int threads;
    pthread_barrier_t call;       // sleeps
    struct qt_workspace *barrier; // spins
    qt_pool_fn *function;         // NULL ends the threads
    void *context;
    int repeats;
    atomic_bool started;
    struct member members[];
};

static void take_part(struct qt_pool *pool, int ith) {
    const int repeats = pool->repeats, nth = pool->threads;
    qt_barrier(pool->barrier, nth);
    for (int i = 0; i < repeats; i++) {
        pool->function(pool->context, ith, nth);
        qt_barrier(pool->barrier, nth);
    }
}

// The barrier soon yields, which would hand this CPU to a neighbour just as the lap starts.
static void await_start(const struct qt_pool *pool) {
    const double until = qt_now() + 300e-6;
    while (!pool->started && qt_now() < until)
        continue;
}

static void *serve(void *argument) {
    const struct member *member = argument;
    struct qt_pool *pool = member->pool;
    qt_distribute_thread((int)(member - pool->members));
    for (;;) {
        pthread_barrier_wait(&pool->call);
        if (!pool->function)
            return NULL;
        qt_barrier(pool->barrier, pool->threads);
        await_start(pool);
        take_part(pool, (int)(member - pool->members));
    }
}

static void end_pool(struct qt_pool *pool) {
    pool->function = NULL;
    pthread_barrier_wait(&pool->call);
    for (int i = 1; i < pool->threads; i++)
        pthread_join(pool->members[i].thread, NULL);
    pthread_barrier_destroy(&pool->call);
    qt_workspace_free(pool->barrier);
    free(pool);
}

static struct qt_pool *start_pool(int threads) {
    struct qt_pool *pool = qt_need(calloc(1, sizeof *pool + threads * sizeof(struct member)));
    pool->threads = threads;
    pool->barrier = qt_need(qt_workspace_new());
    qt_distribute_thread(0);
    pthread_barrier_init(&pool->call, NULL, threads);
    for (int i = 1; i < threads; i++) {
        struct member *member = &pool->members[i];
        member->pool = pool;
        const int failure = pthread_create(&member->thread, NULL, serve, member);
        if (failure)
            exit(qt_error("cannot start %d threads: %s", threads, strerror(failure)));
    }
    return pool;
}

void qt_pool_resize(struct qt_pool **pool, int threads) {
    if (*pool && (*pool)->threads == threads)
        return;
    if (*pool)
        end_pool(*pool);
    *pool = start_pool(threads);
}

struct qt_lap qt_pool_run(struct qt_pool *pool, qt_pool_fn *function, void *context, int repeats) {
    pool->function = function;
    pool->context = context;
    pool->repeats = repeats;
    pool->started = false;
    pthread_barrier_wait(&pool->call);
    // The clock starts between two barriers: all are awake, and none can have begun.
    qt_barrier(pool->barrier, pool->threads);
    const struct qt_lap start = qt_lap_start();
    pool->started = true;
    take_part(pool, 0);
    return qt_lap_since(start);
}
