// The measuring threads. ThreadSanitizer sees any barrier that is missing.
#include "tuner/measure/crew.h"

#include "tests/support/unit.h"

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
    static struct qt_crew *crew;
    static const int sizes[] = {2, 2, MOST_THREADS, 3, 1};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        struct relay relay = {0};
        qt_crew_resize(&crew, sizes[i]);
        qt_crew_run(crew, pass_baton, &relay, REPEATS);
        assert_int_equal(relay.baton, REPEATS);
        for (int ith = 0; ith < MOST_THREADS; ith++)
            assert_int_equal(relay.turns[ith], ith < sizes[i] ? REPEATS : 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(repeats_never_overlap_at_any_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
