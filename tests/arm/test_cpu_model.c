// What a known CPU model lists. The arguments are its SVE length in bits, or 0, and its engines.
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "tests/support/unit.h"
#include "variants/matmul/peak.h"
#include "variants/matmul/variant.h"

static int sve_bits;
static char **engines; // ended by NULL

static bool runs_on(const struct qt_matmul_variant *variant, const char *engine) {
    const char *own = strchr(variant->candidate.name, '/') + 1;
    return strncmp(own, engine, strlen(engine)) == 0 && own[strlen(engine)] == '/';
}

static void the_emulator_gives_that_sve_length(void **state) {
    (void)state;
    const int answer = prctl(PR_SVE_GET_VL);
    assert_int_equal(answer < 0 ? 0 : 8 * (answer & PR_SVE_VL_LEN_MASK), sve_bits);
}

static void no_other_engine_is_listed(void **state) {
    (void)state;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *variant = qt_matmul_variant_at(i);
        bool expected = runs_on(variant, "portable");
        for (char **engine = engines; *engine; engine++)
            expected |= runs_on(variant, *engine);
        if (!expected)
            fail_msg("%s is listed", variant->candidate.name);
    }
}

static void each_engine_takes_every_format(void **state) {
    (void)state;
    for (char **engine = engines; *engine; engine++) {
        const bool is_bf16 = !strcmp(*engine, "bf16");
        const int end = is_bf16                    ? QT_BF16 + 1
                        : !strcmp(*engine, "neon") ? QT_FORMAT_COUNT
                                                   : QT_QUANTIZED_COUNT;
        for (int format = is_bf16 ? QT_BF16 : 0; format < end; format++) {
            bool taken = false;
            for (int i = 0; i < qt_matmul_variant_count(); i++)
                taken |= runs_on(qt_matmul_variant_at(i), *engine) &&
                         qt_matmul_variant_at(i)->candidate.formats[format];
            assert_true(taken);
        }
    }
}

// The first engine named is the one that prompts should default to.
static void defaults_use_the_best_engine(void **state) {
    (void)state;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        assert_int_equal(qt_matmul_default_layout(format, ~0u), QT_PACKED);
        assert_true(
            runs_on(qt_matmul_default_variant(format, QT_PACKED, 512, ~0u, true), engines[0]));
        assert_true(
            runs_on(qt_matmul_default_variant(format, QT_NATIVE, 512, ~0u, true), engines[0]));
        assert_non_null(strstr(
            qt_matmul_default_variant(format, QT_PACKED, 1, ~0u, true)->candidate.name, "gemv/"));
        assert_null(qt_matmul_default_variant(format, QT_NATIVE, 1, ~0u, true));
    }
}

// An instruction that the model lacks would end the program.
static void the_peak_runs_under_every_limit(void **state) {
    (void)state;
    for (const struct qt_isa *isa = qt_isas; isa->name; isa++)
        assert_true(qt_matmul_peak_loop(isa->allowed) > 0);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    sve_bits = atoi(argv[1]);
    engines = argv + 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_emulator_gives_that_sve_length),
        cmocka_unit_test(no_other_engine_is_listed),
        cmocka_unit_test(each_engine_takes_every_format),
        cmocka_unit_test(defaults_use_the_best_engine),
        cmocka_unit_test(the_peak_runs_under_every_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
