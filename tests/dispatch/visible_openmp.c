// The part of the OpenMP runtime that ggml's CPU backend calls, made of POSIX threads.
//
// ThreadSanitizer cannot see the barriers inside a real runtime, and would report a race between
// any two nodes of a graph. It does see these, so the races that it reports are qtune's.
#include "tests/dispatch/require.h"

#include <pthread.h>

#define EXPORTED __attribute__((visibility("default")))

struct openmp_team {
    void (*function)(void *);
    void *data;
    int size;
    pthread_barrier_t barrier;
};

struct openmp_thread {
    struct openmp_team *team; // NULL outside a parallel region
    int number;
    pthread_t id;
};

static _Thread_local struct openmp_thread self;

static void *run_member(void *member) {
    const struct openmp_thread outer = self, *given = member;
    self = (struct openmp_thread){.team = given->team, .number = given->number};
    self.team->function(self.team->data);
    self = outer;
    return NULL;
}

EXPORTED void GOMP_parallel(void (*function)(void *), void *data, unsigned threads,
                            unsigned flags) {
    (void)flags;
    struct openmp_team team = {
        .function = function, .data = data, .size = threads && !self.team ? (int)threads : 1};
    struct openmp_thread members[team.size];
    REQUIRE(!pthread_barrier_init(&team.barrier, NULL, team.size));
    for (int i = 0; i < team.size; i++) {
        members[i] = (struct openmp_thread){.team = &team, .number = i};
        REQUIRE(i == 0 || !pthread_create(&members[i].id, NULL, run_member, &members[i]));
    }
    run_member(&members[0]);
    for (int i = 1; i < team.size; i++)
        pthread_join(members[i].id, NULL);
    pthread_barrier_destroy(&team.barrier);
}

EXPORTED void GOMP_barrier(void) {
    if (self.team)
        pthread_barrier_wait(&self.team->barrier);
}

EXPORTED bool GOMP_single_start(void) {
    return self.number == 0;
}

EXPORTED int omp_get_thread_num(void) {
    return self.number;
}

EXPORTED int omp_get_num_threads(void) {
    return self.team ? self.team->size : 1;
}
