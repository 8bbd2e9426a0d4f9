// Holds every kind of GLU to the float64 reference, on every vector unit.
#include <math.h>
#include <string.h>

#include "tests/kernels/harness.h"
#include "tests/support/unit.h"
#include "variants/block/block.h"

static void check(const float *gate_values, const float *up_values, int count) {
    const size_t bytes = count * sizeof(float);
    float *gate = memcpy(guarded_new(bytes, GUARD_AFTER), gate_values, bytes);
    float *up = memcpy(guarded_new(bytes, GUARD_AFTER), up_values, bytes);
    float *out = guarded_new(bytes, GUARD_AFTER);
    const struct qt_candidate *variant;
    for (int v = 0; !(variant = qt_block_operation.candidate_at(v))->is_handoff; v++)
        for (int kind = 0; qt_fusion_of(variant) == QT_FUSED && kind < QT_GLU_KIND_COUNT; kind++) {
            const struct qt_glu glu = {kind, .alpha = 1.702f, .limit = 7};
            qt_apply_glu(qt_unit_variant_of(variant)->unit, &glu, gate, up, out, count);
            for (int i = 0; i < count; i++) {
                const struct qt_expected expected = qt_glu_expected(
                    &glu, (struct qt_expected){gate[i], 0}, (struct qt_expected){up[i], 0});
                if (!is_as_expected(out[i], expected))
                    fail_msg("%s, kind %d: %g and %g give %.9g, not %.9g", variant->name, kind,
                             gate[i], up[i], out[i], expected.value);
            }
        }
    guarded_free(gate, bytes);
    guarded_free(up, bytes);
    guarded_free(out, bytes);
}

static void gates_of_every_size_are_right(void **state) {
    (void)state;
    enum { COUNT = 4001 };
    static float gate[COUNT], up[COUNT];
    qt_random_activations(&(uint64_t){1}, up, COUNT);
    for (int i = 0; i < COUNT; i++) {
        gate[i] = sinhf((float)(2 * i - COUNT) / 700) / (i % 7 ? 1.0f : 1e6f);
        up[i] *= 5;
    }
    check(gate, up, COUNT);
    for (int count = 1; count <= 33; count++)
        check(gate + COUNT / 2, up, count);
}

static void nans_and_infinities_are_as_in_the_definition(void **state) {
    (void)state;
    const float gate[] = {NAN, 1, INFINITY, -INFINITY, 1, 0, -1e30f, 1e30f, 2};
    const float up[] = {1, NAN, 1, 1, -INFINITY, 1, 1, 1, 3};
    check(gate, up, QT_COUNT(gate));
}

// From tables of the functions, so that the reference is not its own witness.
static void the_reference_has_known_values(void **state) {
    (void)state;
    static const double known[QT_GLU_KIND_COUNT] = {[QT_REGLU] = 2 * -3.0,
                                                    [QT_SWIGLU] = 1.761594 * -3,
                                                    [QT_GEGLU] = 1.954598 * -3,
                                                    [QT_GEGLU_QUICK] = 1.935658 * -3,
                                                    [QT_SWIGLU_CLAMP] = 1.226362 * -1.5,
                                                    [QT_SWIGLU_OAI] = 1.428861 * -0.5};
    for (int kind = 0; kind < QT_GLU_KIND_COUNT; kind++) {
        const struct qt_expected got =
            qt_glu_expected(&(struct qt_glu){kind, .alpha = 2, .limit = 1.5f},
                            (struct qt_expected){2, 0}, (struct qt_expected){-3, 0});
        assert_true(fabs(got.value - known[kind]) < 1e-5 && got.tolerance < 1e-5);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gates_of_every_size_are_right),
        cmocka_unit_test(nans_and_infinities_are_as_in_the_definition),
        cmocka_unit_test(the_reference_has_known_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
