// The hook as libqtune-ggml.a, which also lets its allocations be failed one by one.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"
#include "tests/dispatch/shortage.h"

#include <string.h>

static void once(void) {
    multiply_once(true);
}

static void works_through_the_linkers_wrap(void **state) {
    (void)state;
    RUN(once, PACKED);
    assert_int_equal(counted("taken"), 1);
    assert_int_equal(counted("packed_bytes_at_exit"), 0);
}

static int granted;

static void short_of_memory(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *x = rig_input(&rig, 256, 1, 3, 1), *ids = rig_ids(&rig, 2, 3, 4);
    tensor *dense = rig_product(&rig, rig_weight(&rig, QT_Q4_0, 256, 20, 1, 1), x);
    tensor *routed = rig_add(
        &rig, ggml_mul_mat_id(rig.context, rig_weight(&rig, QT_Q8_0, 256, 20, 4, 1), x, ids));
    shortage_begin(granted);
    REQUIRE(ggml_backend_graph_compute(rig.cpu, rig.graph) == 0);
    fputs(shortage_end() ? "failed one\n" : "", stderr);
    for (int round = 0; round < 2; round++) {
        if (round)
            rig_compute(&rig); // with memory again
        REQUIRE(is_right(dense) || is_stock(&rig, dense));
        REQUIRE(is_right(routed) || is_stock(&rig, routed));
    }
    rig_close(&rig);
}

static void any_failed_allocation_falls_back_and_is_reported(void **state) {
    (void)state;
    for (granted = 0;; granted++) {
        RUN(short_of_memory, PACKED);
        assert_int_equal(counted("taken") + counted("handed_off"), 4);
        assert_int_equal(counted("packed_bytes_at_exit"), 0);
        if (!strstr(child_log(), "failed one"))
            break;
        assert_int_equal(counted("failed_allocations"), 1);
        assert_non_null(strstr(child_log(), "out of memory"));
    }
    assert_true(granted >= 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(works_through_the_linkers_wrap),
        cmocka_unit_test(any_failed_allocation_falls_back_and_is_reported),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
