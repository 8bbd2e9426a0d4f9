// The measuring threads. ThreadSanitizer sees any barrier that is missing.
#include "tuner/measure/pool.h"

#include "tests/support/unit.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

enum { MOST_THREADS = 5, REPEATS = 20 };

struct relay {
    int turns[MOST_THREADS];
    int baton; // each repeat, another thread advances it
};

static void pass_baton(void *context, int ith, int nth) {
    struct relay *relay = context;
    const int turn = relay->turns[ith]++;
    if (turn % nth == ith && relay->baton == turn)
        relay->baton++;
}

static void repeats_never_overlap_at_any_size(void **state) {
    (void)state;
    static struct qt_pool *pool;
    static const int sizes[] = {2, 2, MOST_THREADS, 3, 1};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        struct relay relay = {0};
        qt_pool_resize(&pool, sizes[i]);
        qt_pool_run(pool, pass_baton, &relay, REPEATS);
        assert_int_equal(relay.baton, REPEATS);
        for (int ith = 0; ith < MOST_THREADS; ith++)
            assert_int_equal(relay.turns[ith], ith < sizes[i] ? REPEATS : 0);
    }
}

static double own_cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void use_a_millisecond(void *context, int ith, int nth) {
    (void)context, (void)ith, (void)nth;
    for (const double end = own_cpu_seconds() + 1e-3; own_cpu_seconds() < end;)
        continue;
}

// On one CPU, the threads must take turns.
static void a_lap_sees_every_thread_run_and_wait(void **state) {
    (void)state;
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    assert_int_equal(sched_setaffinity(0, sizeof one_cpu, &one_cpu), 0);
    static struct qt_pool *pool;
    qt_pool_resize(&pool, 3);
    const struct qt_lap lap = qt_pool_run(pool, use_a_millisecond, NULL, 2);
    qt_pool_resize(&pool, 1);
    if (access("/proc/self/schedstat", R_OK) != 0) { // a kernel that keeps no such figures
        assert_true(lap.elapsed >= 1.9e-3 && lap.waited == 0);
        return;
    }
    assert_true(lap.elapsed >= 5.9e-3);
    assert_true(lap.ran >= 5.9e-3);
    assert_true(lap.waited >= 3e-3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeats_never_overlap_at_any_size),
        cmocka_unit_test(a_lap_sees_every_thread_run_and_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
