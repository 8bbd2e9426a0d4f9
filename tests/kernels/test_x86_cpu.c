// One x86-64 binary picks its kernels by the CPU that it finds.
//
// usage: test_x86_cpu [ISA]   the best instruction set of an emulated CPU; else Linux is asked
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/x86/amx/support.h"
#include "tests/kernels/harness.h"
#include "tests/support/unit.h"
#include "variants/matmul/peak.h"

static const char *emulated;

static bool lists_all(const char *flags, const char *const *names) {
    for (; *names; names++) {
        char word[32];
        (void)snprintf(word, sizeof word, " %s ", *names);
        if (!strstr(flags, word))
            return false;
    }
    return true;
}

#define LISTS(flags, ...) lists_all(flags, (const char *[]){__VA_ARGS__, NULL})

static uint32_t features_by_linux(void) {
    static char flags[1 << 14];
    FILE *file = fopen("/proc/cpuinfo", "r");
    assert_non_null(file);
    while (strncmp(flags, "flags", strlen("flags")) != 0)
        assert_non_null(fgets(flags, sizeof flags - 1, file));
    (void)fclose(file);
    flags[strcspn(flags, "\n")] = ' ';
    if (!LISTS(flags, "avx2", "fma", "f16c"))
        return 0;
    const bool avx512 = LISTS(flags, "avx512f", "avx512bw", "avx512dq", "avx512vl");
    const bool vnni = avx512 && LISTS(flags, "avx512_vnni");
    const bool bf16 = avx512 && LISTS(flags, "avx512_bf16");
    // A sandbox may list AMX and still withhold it.
    const bool tiles = vnni && qt_read_amx_report().supported >> QT_TILE_DATA_STATE & 1;
    return QT_CPU_AVX2 | LISTS(flags, "avx_vnni") * QT_CPU_AVXVNNI |
           LISTS(flags, "gfni") * QT_CPU_GFNI | avx512 * QT_CPU_AVX512BW |
           vnni * QT_CPU_AVX512VNNI | bf16 * QT_CPU_AVX512BF16 |
           (tiles && LISTS(flags, "amx_int8")) * QT_CPU_AMX_INT8 |
           (tiles && bf16 && LISTS(flags, "amx_bf16")) * QT_CPU_AMX_BF16;
}

static void the_features_are_those_of_the_cpu(void **state) {
    (void)state;
    const struct qt_isa *isa = qt_isas;
    while (emulated && isa->name && strcmp(isa->name, emulated) != 0)
        isa++;
    assert_non_null(isa->name);
    assert_int_equal(qt_cpu_features(), emulated ? isa->allowed : features_by_linux());
}

static void each_instruction_set_of_the_cpu_has_both_families_for_every_format(void **state) {
    (void)state;
    const uint32_t sets[] = {QT_CPU_AVX2, QT_CPU_AVXVNNI, QT_CPU_AVX512BW,
                             QT_CPU_AVX512BW | QT_CPU_AVX512VNNI};
    for (size_t s = 0; s < QT_COUNT(sets); s++) {
        const uint32_t allowed = sets[s] | QT_CPU_AVX2;
        for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
            bool standard = false, gemv = false;
            for (int i = 0; i < qt_matmul_variant_count(); i++) {
                const struct qt_candidate *c = &qt_matmul_variant_at(i)->candidate;
                const bool takes = c->features == allowed && c->formats[format];
                standard |= takes && strstr(c->name, "standard/");
                gemv |= takes && strstr(c->name, "gemv/");
            }
            assert_int_equal(standard, !(sets[s] & ~qt_cpu_features()));
            assert_int_equal(gemv, standard);
        }
    }
}

// An instruction that the CPU lacks would end the program.
static void every_default_runs(void **state) {
    (void)state;
    static const int widths[] = {1, 4, 40};
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        for (size_t w = 0; w < QT_COUNT(widths); w++) {
            struct trial t = trial_new(format, 2, widths[w], qt_formats[format].block);
            trial_expect(&t);
            trial_run(&t, qt_matmul_default_variant(format, QT_NATIVE, t.n, ~0u, false), 1);
            trial_run(&t, qt_matmul_default_variant(format, QT_PACKED, t.n, ~0u, false), 1);
            trial_free(&t);
        }
    }
}

static void the_peak_runs(void **state) {
    (void)state;
    assert_true(qt_matmul_peak_loop(~0u) > 0);
}

int main(int argc, char **argv) {
    emulated = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_features_are_those_of_the_cpu),
        cmocka_unit_test(each_instruction_set_of_the_cpu_has_both_families_for_every_format),
        cmocka_unit_test(every_default_runs),
        cmocka_unit_test(the_peak_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
