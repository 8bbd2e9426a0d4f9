// Which variants race, which weights stand for a group, and where they lie while they are timed.
#include "tuner/measure/sampling.h"

#include "tests/support/unit.h"
#include "tuner/measure/operands.h"
#include "tuner/measure/results.h"
#include "variants/matmul/operands.h"
#include "variants/random/random.h"

#include <stdlib.h>

static const struct qt_sampling sampling = {8 << 20, 3 << 20, 16, 64 << 20};

static void a_sample_is_bounded_and_as_ragged_as_its_matrix(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        const int64_t m = 1 + (int64_t)(qt_random(&seed) % (1u << (i % 20)));
        const int64_t k = 256 * (1 + (int64_t)(qt_random(&seed) % 256));
        const struct qt_target target = {qt_matmul_shape(QT_Q4_K, m, k, i % 3 == 0),
                                         .together = i % 3 ? 0 : 1 + i % 16};
        const struct qt_trial trial = qt_trial_of(&target, i % 2 ? 1 : 512, 1, &sampling);
        const int64_t rows = trial.shape.sizes[QT_M], experts = trial.shape.sizes[QT_EXPERTS];
        assert_in_range(rows, 1, m);
        assert_int_equal(rows % 64, m % 64);
        assert_in_range(experts, i % 3 == 0, QT_MIN(target.together, QT_MAX_SAMPLED_EXPERTS));
        assert_in_range(rows * QT_MAX(experts, 1) * k, 1, 72 << 20);
    }
}

static void small_batches_read_their_weights_from_memory(void **state) {
    (void)state;
    const struct qt_target target = {.shape = qt_matmul_shape(QT_Q4_K, 256, 1536, 0)};
    const size_t bytes = qt_matmul_stored_bytes(&target.shape, QT_HOLD_NATIVE);
    const struct qt_trial small = qt_trial_of(&target, 1, 1, &sampling);
    const struct qt_trial large = qt_trial_of(&target, 512, 1, &sampling);
    assert_true(qt_copy_count(&small, bytes) * bytes > sampling.rotation_bytes - bytes);
    assert_int_equal(qt_copy_count(&large, bytes), 1);
}

static void the_rotation_follows_the_cache(void **state) {
    (void)state;
    const struct qt_machine large = {.cache_bytes = 1 << 30};
    const int64_t memory = INT64_C(64) << 30;
    assert_int_equal(qt_rotation_bytes(&(struct qt_machine){0}, 2, 5, memory), 64 << 20);
    assert_int_equal(qt_rotation_bytes(&large, 2, 5, 0), INT64_C(2) << 30);
    assert_int_equal(qt_rotation_bytes(&large, 2, 4, INT64_C(8) << 30), 1 << 30);
    const struct qt_trial trial = {.rotation_bytes = qt_rotation_bytes(&large, 2, 5, memory)};
    assert_int_equal(qt_copy_count(&trial, 64 << 10), 32 << 10);
}

static bool races(const struct qt_candidate *variant, uint32_t allowed) {
    struct qt_shape shape = qt_matmul_shape(0, 256, 256, 0);
    while (!variant->formats[shape.format])
        shape.format++;
    struct qt_results results = {0};
    qt_add_variants(&results, &shape, QT_MAX(variant->min_n, 1), allowed, true);
    const bool found = qt_results_find(&results, (struct qt_subject){.candidate = variant});
    free(results.at);
    return found;
}

static void a_variant_races_unless_it_is_outdone(void **state) {
    (void)state;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_candidate *variant = &qt_matmul_variant_at(i)->candidate;
        assert_true(races(variant, variant->features));
        if (variant->features)
            assert_int_equal(races(variant, UINT32_MAX), !variant->outdone_by);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_is_bounded_and_as_ragged_as_its_matrix),
        cmocka_unit_test(small_batches_read_their_weights_from_memory),
        cmocka_unit_test(the_rotation_follows_the_cache),
        cmocka_unit_test(a_variant_races_unless_it_is_outdone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
