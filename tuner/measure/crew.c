#include "tuner/measure/crew.h"

#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "variants/threads/workspace.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct member {
    struct qt_crew *crew;
    pthread_t thread;
};

struct qt_crew {
    int threads;
    pthread_barrier_t call;       // sleeps
    struct qt_workspace *barrier; // spins
    qt_crew_fn *function;         // NULL ends the threads
    void *context;
    int repeats;
    atomic_bool started;
    struct member members[];
};

static void take_part(struct qt_crew *crew, int ith) {
    const int repeats = crew->repeats, nth = crew->threads;
    qt_barrier(crew->barrier, nth);
    for (int i = 0; i < repeats; i++) {
        crew->function(crew->context, ith, nth);
        qt_barrier(crew->barrier, nth);
    }
}

// The barrier soon yields, which would hand this CPU to a neighbour just as the lap starts.
static void await_start(const struct qt_crew *crew) {
    const double until = qt_now() + 300e-6;
    while (!crew->started && qt_now() < until)
        continue;
}

static void *serve(void *argument) {
    const struct member *member = argument;
    struct qt_crew *crew = member->crew;
    for (;;) {
        pthread_barrier_wait(&crew->call);
        if (!crew->function)
            return NULL;
        qt_barrier(crew->barrier, crew->threads);
        await_start(crew);
        take_part(crew, (int)(member - crew->members));
    }
}

static void dismiss(struct qt_crew *crew) {
    crew->function = NULL;
    pthread_barrier_wait(&crew->call);
    for (int i = 1; i < crew->threads; i++)
        pthread_join(crew->members[i].thread, NULL);
    pthread_barrier_destroy(&crew->call);
    qt_workspace_free(crew->barrier);
    free(crew);
}

static struct qt_crew *hire(int threads) {
    struct qt_crew *crew = qt_need(calloc(1, sizeof *crew + threads * sizeof(struct member)));
    crew->threads = threads;
    crew->barrier = qt_need(qt_workspace_new());
    pthread_barrier_init(&crew->call, NULL, threads);
    for (int i = 1; i < threads; i++) {
        struct member *member = &crew->members[i];
        member->crew = crew;
        const int failure = pthread_create(&member->thread, NULL, serve, member);
        if (failure)
            exit(qt_error("cannot start %d threads: %s", threads, strerror(failure)));
    }
    return crew;
}

void qt_crew_resize(struct qt_crew **crew, int threads) {
    if (*crew && (*crew)->threads == threads)
        return;
    if (*crew)
        dismiss(*crew);
    *crew = hire(threads);
}

struct qt_lap qt_crew_run(struct qt_crew *crew, qt_crew_fn *function, void *context, int repeats) {
    crew->function = function;
    crew->context = context;
    crew->repeats = repeats;
    crew->started = false;
    pthread_barrier_wait(&crew->call);
    // The clock starts between two barriers: all are awake, and none can have begun.
    qt_barrier(crew->barrier, crew->threads);
    const struct qt_lap start = qt_lap_start();
    crew->started = true;
    take_part(crew, 0);
    return qt_lap_since(start);
}
