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
    assert_true(!withheld.why || !p->why_not || strstr(withheld.why, p->why_not));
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

static void plan_beside_a_host(const void *unused) {
    (void)unused;
    qt_request_features();
    const struct qt_settings settings = read_settings();
    struct qt_planner *plain =
        qt_planner_untuned(&settings, &(struct qt_plan_host){.present = true});
    struct qt_planner *with_amx =
        qt_planner_untuned(&settings, &(struct qt_plan_host){.present = true, .uses_amx = true});
    assert_string_equal(variant_of(plain, dense, PROMPT), ON_AMX);

    char kept[256] = "";
    for (int format = 0, used = 0; format < QT_FORMAT_COUNT; format++)
        if (plan_of(with_amx, qt_matmul_shape(format, 4096, 4096, 0))->hold == QT_HOLD_HOST)
            used += snprintf(kept + used, sizeof kept - used, "%s ", qt_formats[format].name);
    assert_string_equal(kept, "Q4_K Q5_K Q6_K IQ4_XS Q4_0 Q4_1 Q8_0 ");
    assert_string_equal(variant_of(with_amx, qt_matmul_shape(QT_Q4_K, 4096, 4096, 1), PROMPT),
                        ON_AMX);
    assert_string_equal(variant_of(with_amx, qt_matmul_shape(QT_Q4_K, 4112, 4096, 0), PROMPT),
                        ON_AMX);
}

static void untuned_the_host_keeps_what_its_own_amx_path_takes(void **state) {
    (void)state;
    assert_int_equal(signal_that_ends(plan_beside_a_host, NULL), 0);
}

// The races of one token and of a prompt. A time of 0 leaves the candidate out.
struct tuning {
    double amx, vnni, host; // seconds of the prompt
    enum qt_hold hold;
};

static void store_race(struct qt_db *db, int n, const char *const names[3], const double *seconds) {
    struct qt_machine machine;
    struct qt_error error;
    assert_true(qt_this_machine(&machine, &error));
    struct qt_db_time times[3];
    struct qt_db_race race = {.machine = machine.key,
                              .threads = THREADS,
                              .build = qt_build_revision(),
                              .optimized = true,
                              .measured_at = qt_db_now(),
                              .times = times};
    for (int i = 0; i < 3; i++)
        if (seconds[i])
            times[race.time_count++] =
                (struct qt_db_time){names[i], qt_build_revision(), seconds[i], .samples = 9,
                                    .second_seconds = seconds[i]};
    qt_record_case(&dense, n, &race);
    const struct qt_db_name name = {machine.key, machine.name, machine.identity};
    assert_true(qt_db_store_race(db, &race, &name, NULL));
}

static void plan_after(const void *argument) {
    const struct tuning *t = argument;
    qt_request_features();
    struct qt_settings settings = read_settings();
    strcpy(settings.db, "amx-XXXXXX");
    close(mkstemp(settings.db));
    struct qt_db *db;
    assert_true(qt_db_open(settings.db, QT_DB_CREATE, &db));
    store_race(db, 1, (const char *[]){"gemv/avx512gfni/16x1-packed", QT_HANDOFF_HOST, NULL},
               (double[]){1e-4, t->host ? 1e-4 : 0, 0});
    store_race(db, PROMPT, (const char *[]){ON_AMX, ON_VNNI, QT_HANDOFF_HOST},
               (double[]){t->amx, t->vnni, t->host});
    qt_db_close(db);
    struct qt_planner *planner = qt_planner_load(
        &settings, &(struct qt_plan_host){.present = true, .uses_amx = true}, QT_DB_READ);
    unlink(settings.db);
    assert_int_equal(plan_of(planner, dense)->hold, t->hold);
}

static void only_a_race_against_it_takes_a_weight_from_the_host(void **state) {
    (void)state;
    static const struct tuning tunings[] = {
        {0.01, 0.03, 0.02, QT_HOLD_PACKED},
        {0.02, 0.03, 0.01, QT_HOLD_HOST},
        {0.01, 0.03, 0, QT_HOLD_HOST},
        // Races from before qtune had AMX.
        {0, 0.02, 0.04, QT_HOLD_PACKED},
        {0, 0.04, 0.02, QT_HOLD_HOST},
    };
    for (size_t i = 0; i < QT_COUNT(tunings); i++)
        if (signal_that_ends(plan_after, &tunings[i]))
            fail_msg("tuning %zu", i);
}

int main(void) {
    unsetenv("QTUNE_ISA");
    unsetenv("QTUNE_VARIANT");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amx_needs_permission_and_right_results),
        cmocka_unit_test(untuned_the_host_keeps_what_its_own_amx_path_takes),
        cmocka_unit_test(only_a_race_against_it_takes_a_weight_from_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
