// Which variants race, which weights stand for a group, and where they lie while they are timed.
#include "tuner/targets/targets.h"

#include "tests/support/unit.h"
#include "tuner/measure/operands.h"
#include "variants/matmul/reference.h"

static const struct qt_sampling sampling = {8 << 20, 3 << 20, 16, 64 << 20};

static void a_sample_is_bounded_and_as_ragged_as_its_matrix(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        const struct qt_model_group group = {
            QT_Q4_K, 1 + (int64_t)(qt_random(&seed) % (1u << (i % 20))),
            256 * (1 + (int64_t)(qt_random(&seed) % 256)), .experts = i % 3 ? 0 : 256,
            .experts_used = i % 3 ? 0 : 1 + i % 16};
        const struct qt_subject subject = qt_subject_of(&group, i % 2 ? 1 : 512, &sampling);
        assert_in_range(subject.rows, 1, group.m);
        assert_int_equal(subject.rows % 64, group.m % 64);
        assert_in_range(subject.matrices, 1,
                        QT_MIN(QT_MAX(group.experts_used, 1), QT_MAX_MATRICES));
        assert_in_range(subject.rows * subject.matrices * group.k, 1, 72 << 20);
    }
}

static void small_batches_read_their_weights_from_memory(void **state) {
    (void)state;
    const struct qt_model_group group = {QT_Q4_K, .m = 256, .k = 1536};
    const size_t bytes = qt_row_bytes(group.format, group.m * group.k);
    const struct qt_subject small = qt_subject_of(&group, 1, &sampling);
    const struct qt_subject large = qt_subject_of(&group, 512, &sampling);
    assert_true(qt_copy_count(&small, bytes) * bytes > sampling.rotation_bytes - bytes);
    assert_int_equal(qt_copy_count(&large, bytes), 1);
}

static void the_rotation_follows_the_cache(void **state) {
    (void)state;
    assert_int_equal(qt_rotation_bytes(&(struct qt_machine){.cache_bytes = 48 << 20}, 2, SIZE_MAX),
                     96 << 20);
    assert_int_equal(qt_rotation_bytes(&(struct qt_machine){0}, 2, SIZE_MAX), 64 << 20);
    assert_int_equal(qt_rotation_bytes(&(struct qt_machine){.cache_bytes = 1 << 30}, 2, 1 << 28),
                     1 << 28);
}

static bool races(const struct qt_matmul_variant *variant, uint32_t allowed) {
    struct qt_field field = {0};
    qt_add_variants(&field, __builtin_ctz(variant->formats), QT_MAX(variant->min_columns, 1),
                    allowed);
    const bool found =
        qt_field_find(&field, (struct qt_candidate){QT_KIND_VARIANT, .variant = variant});
    qt_field_free(&field);
    return found;
}

static void a_variant_races_unless_it_is_outdone(void **state) {
    (void)state;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *variant = qt_matmul_variant_at(i);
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
