// What each POWER generation is offered, and what it runs untuned.
//
// usage: test_power_choices [EMULATED-MODEL]
#include "tests/support/unit.h"
#include "variants/matmul/variant.h"

#include <string.h>

static const char *model; // NULL on real hardware

static bool has_mma(void) {
    return qt_cpu_features() & QT_CPU_MMA;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool offered(enum qt_format_id format, const char *prefix, enum qt_layout layout) {
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *v = qt_matmul_variant_at(i);
        if (starts_with(v->candidate.name, prefix) && v->layout == layout &&
            qt_matmul_variant_applies(v, format, ~0u))
            return true;
    }
    return false;
}

static const char *default_name(enum qt_format_id format, int n) {
    const uint32_t features = qt_cpu_features();
    const struct qt_matmul_variant *v = qt_matmul_default_variant(
        format, qt_matmul_default_layout(format, features), n, features, true);
    return v ? v->candidate.name : QT_HANDOFF_VECDOT;
}

static void features_are_those_of_the_cpu(void **state) {
    (void)state;
    if (!model) {
        assert_true(qt_cpu_features() & QT_CPU_VSX);
        return;
    }
    uint32_t expected = QT_CPU_VSX;
    if (strcmp(model, "power8") != 0)
        expected |= QT_CPU_POWER9;
    if (strcmp(model, "power10") == 0)
        expected |= QT_CPU_MMA;
    assert_int_equal(qt_cpu_features(), expected);
}

static void every_format_has_every_family_only_with_mma(void **state) {
    (void)state;
    const bool mma = has_mma();
    for (int id = 0; id < QT_QUANTIZED_COUNT; id++) {
        const struct qt_format *f = &qt_formats[id];
        assert_int_equal(offered(id, "standard/mma/16x8", QT_NATIVE), mma);
        assert_int_equal(offered(id, "standard/mma/16x8", QT_PACKED), mma);
        assert_int_equal(offered(id, "standard/mma/8x8", QT_PACKED), mma);
        assert_int_equal(offered(id, "pingpong/mma/", QT_PACKED), mma);
        assert_int_equal(offered(id, "lxvp/mma/", QT_PACKED), mma);
        assert_int_equal(offered(id, "deep/mma/", QT_PACKED), mma && f->group);
        assert_int_equal(offered(id, "gemv/vsx/", QT_PACKED), mma && !f->grid);
        assert_int_equal(offered(id, "grid-gemv/mma/", QT_PACKED), mma && f->grid);
        assert_int_equal(offered(id, "grid-gemv/mma/", QT_EXPANDED), mma && f->grid);
    }
}

static const char *silicon_winner_at_one_column(enum qt_format_id format) {
    switch (format) {
    case QT_Q1_0:
    case QT_Q2_0:
    case QT_PQ2_0:
        return "gemv/vsx/16x1-packed";
    case QT_TQ1_0:
    case QT_IQ1_S:
    case QT_IQ1_M:
    case QT_IQ2_XXS:
    case QT_IQ3_XXS:
    case QT_IQ3_S:
        return "grid-gemv/mma/16x1-expanded";
    default:
        return QT_HANDOFF_VECDOT;
    }
}

static void defaults_follow_silicon_or_leave_the_work_to_the_host(void **state) {
    (void)state;
    for (int id = 0; id < QT_QUANTIZED_COUNT; id++) {
        const char *winner = has_mma() ? silicon_winner_at_one_column(id) : QT_HANDOFF_VECDOT;
        assert_string_equal(default_name(id, 1), winner);
        assert_int_equal(starts_with(default_name(id, 7), QT_HANDOFF_VECDOT),
                         starts_with(winner, QT_HANDOFF_VECDOT));

        const char *prompt = qt_formats[id].group ? "deep/mma/16x8" : "standard/mma/16x8";
        assert_true(starts_with(default_name(id, 8), has_mma() ? prompt : QT_HANDOFF_VECDOT));
        assert_true(starts_with(default_name(id, 512), has_mma() ? prompt : QT_HANDOFF_VECDOT));
    }
}

int main(int argc, char **argv) {
    model = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(features_are_those_of_the_cpu),
        cmocka_unit_test(every_format_has_every_family_only_with_mma),
        cmocka_unit_test(defaults_follow_silicon_or_leave_the_work_to_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
