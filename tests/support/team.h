// Runs a function on a team of threads, as ggml does.
#pragma once

#include <pthread.h>
#include <stdlib.h>

#include "tests/support/unit.h"

typedef void team_fn(const void *shared, int ith, int nth);

struct team_member {
    team_fn *function;
    const void *shared;
    int ith, nth;
    pthread_t thread;
};

static inline void *run_team_member(void *argument) {
    const struct team_member *member = argument;
    member->function(member->shared, member->ith, member->nth);
    return NULL;
}

// The caller is thread 0.
static inline void run_team(team_fn *function, const void *shared, int threads) {
    struct team_member *team = calloc(threads, sizeof *team);
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 20);
    for (int ith = threads - 1; ith > 0; ith--) {
        team[ith] = (struct team_member){function, shared, ith, .nth = threads};
        assert_int_equal(
            pthread_create(&team[ith].thread, &small_stack, run_team_member, &team[ith]), 0);
    }
    function(shared, 0, threads);
    for (int ith = 1; ith < threads; ith++)
        pthread_join(team[ith].thread, NULL);
    pthread_attr_destroy(&small_stack);
    free(team);
}
