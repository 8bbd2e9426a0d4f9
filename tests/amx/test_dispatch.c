// What plans do with AMX, on the model: they use it only with permission and after the self-check,
// and they leave the host's own AMX path alone until a race has beaten it.
#include <string.h>

#include "dispatch/machine/machine.h"
#include "dispatch/plan/planner.h"
#include "dispatch/plan/records.h"
#include "tests/amx/child.h"
#include "tests/x86_model/model.h"
#include "variants/attention/variant.h"
#include "variants/matmul/variant.h"
#include "variants/permission/permission.h"

enum { THREADS = 4, PROMPT = 512 };

#define ON_AMX "deep/amx/32x32k2048-packed"
#define ON_VNNI "standard/avx512vnni/32x6k4096-packed"

static const struct qt_shape dense = {&qt_matmul_operation, QT_Q4_K, {4096, 4096}};

static struct qt_settings read_settings(void) {
    struct qt_settings settings;
    struct qt_error error;
    assert_true(qt_settings_read(&settings, &error));
    return settings;
}

static const struct qt_plan *plan_of(struct qt_planner *planner, struct qt_shape shape) {
    return qt_planner_plan(planner, &shape, THREADS, SIZE_MAX);
}

static const char *variant_of(struct qt_planner *planner, struct qt_shape shape, int n) {
    return qt_plan_explain(plan_of(planner, shape), true, n, THREADS, NULL).candidate->name;
}

struct process {
    const char *fault, *variable, *value;
    bool has_asked; // by itself, as a ggml with AMX does
    bool is_granted;
    const char *why_not; // a part of the reason for withholding AMX
    bool uses_amx;
};

static void plan_in(const void *argument) {
    const struct process *p = argument;
    model_set_fault(p->fault);
    if (p->variable)
        setenv(p->variable, p->value, 1);
    const struct qt_settings settings = read_settings();
    if (p->has_asked)
        qt_request_features();
    struct qt_planner *planner = qt_planner_untuned(&settings, &(struct qt_plan_host){0});

    const struct qt_withheld withheld = qt_planner_withheld(planner);
    assert_int_equal(model_is_permitted(), p->is_granted);
    assert_int_equal(!withheld.why, !p->why_not);
    assert_true(!withheld.why || strstr(withheld.why, p->why_not));
    assert_int_equal(withheld.is_fault, p->fault && p->why_not);
    assert_string_equal(variant_of(planner, dense, PROMPT), p->uses_amx ? ON_AMX : ON_VNNI);
    const struct qt_shape attention =
        qt_attention_shape(qt_attention_format(QT_CACHE_BF16, QT_CACHE_BF16), 128, 128, 8, 2, 1024);
    assert_string_equal(variant_of(planner, attention, PROMPT),
                        p->uses_amx ? "attention-tiles/amx/r192"
                                    : "attention-tiles/avx512bf16/r192");
}

static void amx_needs_permission_and_right_results(void **state) {
    (void)state;
    static const struct process processes[] = {
        {.why_not = "QTUNE_ISA=amx"},
        {.has_asked = true, .is_granted = true, .uses_amx = true},
        {NULL, "QTUNE_ISA", "amx", .is_granted = true, .uses_amx = true},
        {NULL, "QTUNE_ISA", "avx512vnni", .has_asked = true, .is_granted = true},
        {NULL, "QTUNE_VARIANT", "deep/amx", .is_granted = true, .uses_amx = true},
        {NULL, "QTUNE_VARIANT", "standard", .why_not = "QTUNE_ISA=amx"},
        {"wrong", "QTUNE_ISA", "amx", .is_granted = true, .why_not = "wrong result on Q1_0"},
        {"wrong-bf16", "QTUNE_ISA", "amx", .is_granted = true, .why_not = "wrong result on BF16"},
        {"refusing", "QTUNE_ISA", "amx", .why_not = "Linux refuses"},
        {"sandbox", "QTUNE_ISA", "amx", .uses_amx = false},
        {"no-xcr0", "QTUNE_ISA", "amx", .uses_amx = false},
    };
    for (size_t i = 0; i < QT_COUNT(processes); i++)
        if (signal_that_ends(plan_in, &processes[i]))
            fail_msg("process %zu", i);
}

int main(void) {
    unsetenv("QTUNE_ISA");
    unsetenv("QTUNE_VARIANT");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amx_needs_permission_and_right_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
