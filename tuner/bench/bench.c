// `qtune bench`: decides what runs in each case, and measures.
#include "tuner/bench/cases.h"

#include "db/resources.h"
#include "tuner/cli/output.h"
#include "tuner/cli/progress.h"
#include "tuner/measure/clock.h"

#include <math.h>
#include <stdlib.h>

enum { FLAG_VARIANTS, FLAG_REGRET };
enum { DEFAULT_SECONDS = 120, CACHE_MULTIPLE = 3, MOST_ROTATION_BYTES = 1 << 30 };
enum { SAMPLED_WEIGHTS = 16 << 20 };

static const struct qt_dimensions default_shape = {4096, 4096};
static const struct qt_numbers default_batches = {4, {1, 8, 32, 512}};

struct planners {
    struct qt_planner *tuned, *untuned;
};

static struct qt_candidate chosen(const struct qt_lab *lab, const struct qt_planner *planner,
                                  const struct qt_case *c, enum qt_hold *hold) {
    const struct qt_shape shape = qt_shape_of(c->group);
    struct qt_plan *plan =
        qt_need(qt_plan_new(planner, &shape, c->threads, lab->settings.pack_bytes));
    const struct qt_matmul_variant *variant = qt_plan_lookup(plan, true, c->n, c->threads);
    *hold = plan->hold;
    qt_plan_free(plan);
    if (variant)
        return (struct qt_candidate){QT_KIND_VARIANT, .variant = variant};
    return (struct qt_candidate){*hold == QT_HOLD_HOST ? QT_KIND_HOST : QT_KIND_PLAIN,
                                 .host = qt_lab_host(lab)};
}

// Where the host lacks a format, nothing can be handed to it.
static void choose(const struct qt_lab *lab, const struct planners with_and_without_host[2],
                   struct qt_case *c) {
    const int host = qt_lab_host(lab);
    const struct planners *planners =
        &with_and_without_host[host < 0 ||
                               !(lab->hosts[host].info.formats >> c->group->format & 1)];
    c->untuned = chosen(lab, planners->untuned, c, &c->hold);
    c->dispatched = chosen(lab, planners->tuned, c, &c->hold);
}

static bool choose_all(struct qt_bench *bench) {
    const struct qt_lab *lab = bench->lab;
    const struct qt_plan_host hosts[2] = {qt_lab_plan_host(lab), {0}};
    struct planners planners[2];
    for (int i = 0; i < 2; i++)
        planners[i] =
            (struct planners){qt_need(qt_planner_load(&lab->settings, &hosts[i], QT_DB_READ)),
                              qt_need(qt_planner_untuned(&lab->settings, &hosts[i]))};
    const struct qt_planner_status *status = qt_planner_status(planners->tuned);
    const bool ok = !status->fault;
    qt_note("%s", ok ? status->message.text : status->cause.text);
    for (int i = 0; ok && i < bench->count; i++)
        choose(lab, planners, &bench->cases[i]);
    for (int i = 0; i < 2; i++) {
        qt_planner_free(planners[i].tuned);
        qt_planner_free(planners[i].untuned);
    }
    return ok;
}

static void keep(struct qt_field *field, struct qt_candidate candidate) {
    struct qt_result *result =
        candidate.variant ? qt_field_add(field, candidate) : qt_field_find(field, candidate);
    if (result)
        result->kept = true;
}

static void fill_field(const struct qt_bench *bench, struct qt_case *c) {
    const struct qt_lab *lab = bench->lab;
    struct qt_field *field = &c->field;
    if (bench->every_variant || bench->regret)
        qt_add_variants(field, c->group->format, c->n, lab->settings.allowed);
    for (int host = 0; host < lab->host_count; host++)
        if (!bench->regret || host == qt_lab_host(lab))
            qt_add_handoffs(field, lab, host, c->group->format);
    for (int i = 0; i < field->count; i++)
        field->results[i].kept =
            field->results[i].candidate.variant ? bench->every_variant : !bench->regret;
    keep(field, c->dispatched);
    if (bench->regret)
        keep(field, c->untuned);
    else
        qt_add_probes(field, lab->settings.allowed, c->n <= QT_LARGEST_SMALL_BATCH);
}

// A shape that is asked for by name is timed whole.
static struct qt_trial trial_of(const struct qt_bench *bench, const struct qt_case *c) {
    const int64_t weights = c->group->path ? SAMPLED_WEIGHTS : c->group->m * c->group->k;
    const struct qt_sampling sampling = {
        weights, weights, c->threads,
        qt_rotation_bytes(&bench->lab->machine, CACHE_MULTIPLE, MOST_ROTATION_BYTES)};
    return (struct qt_trial){qt_subject_of(c->group, c->n, &sampling), .n = c->n,
                             .threads = c->threads};
}

static bool fits_in_memory(const struct qt_bench *bench, const struct qt_case *c) {
    enum { COPIES_PER_PROCESS = 4 };
    const struct qt_subject subject = trial_of(bench, c).subject;
    const double available = (double)qt_available_memory("");
    const double needed =
        (bench->lab->host_count + 1) * (COPIES_PER_PROCESS * qt_operand_bytes(&subject, c->n) +
                                        2.0 * (double)subject.rotation_bytes);
    if (needed > available && available > 0)
        qt_error("%s at n=%d needs about %.1f GB of memory, and %.1f GB are available",
                 qt_group_label(c->group).text, c->n, 1e-9 * needed, 1e-9 * available);
    return needed <= available || available == 0;
}

static bool list_cases(struct qt_bench *bench, const struct qt_targets *targets,
                       const struct qt_options *options) {
    const struct qt_numbers likeliest = {1, {bench->lab->machine.thread_counts[0].threads}};
    const struct qt_numbers *threads = options->threads.count ? &options->threads : &likeliest;
    const struct qt_numbers *batches =
        options->batches.count ? &options->batches : &default_batches;
    const int per_group = threads->count * batches->count;
    bench->count = targets->count * per_group;
    bench->cases = qt_need(calloc(bench->count, sizeof *bench->cases));
    for (int i = 0; i < bench->count; i++) {
        bench->cases[i] =
            (struct qt_case){&targets->groups[i / per_group], .n = batches->at[i % batches->count],
                             .threads = threads->at[i % per_group / batches->count]};
        if (!fits_in_memory(bench, &bench->cases[i]))
            return false;
    }
    return true;
}

// Counts qtune's own failures; a peer's only leaves a gap in the table.
static int report_failures(const struct qt_bench *bench, const struct qt_case *c) {
    int own = 0;
    for (const struct qt_result *at = c->field.results; at < c->field.results + c->field.count;
         at++) {
        if (!*at->failure || at->as_plain)
            continue;
        const bool peer = qt_runs_in_ggml(&at->candidate);
        const char *name = at->candidate.variant ? at->candidate.variant->name : "a probe";
        qt_note("%s at n=%d: %s: %s", qt_group_label(c->group).text, c->n,
                peer ? bench->lab->hosts[at->candidate.host].info.name : name, at->failure);
        own += !peer;
    }
    return own;
}

static double effort_of(const struct qt_case *c) {
    return 1 + c->n / 128.0;
}

// Leaves in `bench` the cases that were measured.
static int measure(struct qt_bench *bench, double deadline) {
    double all_effort = 0, done_effort = 0;
    for (int i = 0; i < bench->count; i++)
        all_effort += effort_of(&bench->cases[i]);
    const double start = qt_now();
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    int done = 0, failures = 0;
    for (; done < bench->count; done++) {
        struct qt_case *c = &bench->cases[done];
        const double now = qt_now(), left = deadline - now, share = done_effort / all_effort;
        qt_progress(share, done ? fmin(left, (now - start) * (1 - share) / share) : left,
                    qt_group_label(c->group).text);
        fill_field(bench, c);
        const struct qt_trial trial = trial_of(bench, c);
        // A fifth is held back for the cases that overrun.
        const double allowance = 0.8 * left * effort_of(c) / (all_effort - done_effort);
        outcome = qt_lab_measure(bench->lab, &trial, &c->field, allowance);
        if (outcome != QT_OUTCOME_DONE) {
            qt_field_free(&c->field);
            break;
        }
        failures += report_failures(bench, c);
        done_effort += effort_of(c);
    }
    qt_progress_clear();
    if (done < bench->count && outcome != QT_OUTCOME_ERROR)
        qt_note("%s after %d of %d cases",
                outcome == QT_OUTCOME_INTERRUPTED ? "interrupted" : "the budget ran out", done,
                bench->count);
    bench->count = done;
    return failures || !done || outcome == QT_OUTCOME_ERROR ? QT_EXIT_FAILED : QT_EXIT_DONE;
}

static int run_bench(const struct qt_options *options, const struct qt_targets *targets) {
    const double deadline = qt_now() + (options->budget ? options->budget : DEFAULT_SECONDS);
    struct qt_bench bench = {.lab = qt_lab_open(options),
                             .every_variant = options->own[FLAG_VARIANTS],
                             .regret = options->own[FLAG_REGRET],
                             .json = options->json};
    if (!bench.lab)
        return QT_EXIT_FAILED;
    if (options->budget)
        bench.lab->deadline = deadline;
    if (!bench.lab->host_count)
        qt_note("measuring without ggml: %s", bench.lab->no_host.text);
    int status = QT_EXIT_FAILED;
    if (list_cases(&bench, targets, options) && choose_all(&bench)) {
        qt_catch_interrupts();
        status = measure(&bench, deadline);
        if (qt_lab_is_busy(bench.lab))
            qt_note("the machine is busy: these figures are less certain");
        if (bench.count)
            (bench.regret ? qt_report_regret : qt_report_peers)(&bench);
    }
    for (int i = 0; i < bench.count; i++)
        qt_field_free(&bench.cases[i].field);
    free(bench.cases);
    qt_lab_close(bench.lab);
    return status;
}

static int bench_command(const struct qt_options *options) {
    struct qt_targets targets;
    int status = qt_targets_read(options, &default_shape, 1, &targets);
    if (status == QT_EXIT_DONE)
        status = targets.count ? run_bench(options, &targets)
                               : qt_error("nothing to measure: %s", qt_targets_why_none(&targets));
    qt_targets_free(&targets);
    qt_end_if_interrupted();
    return status;
}

const struct qt_command qt_bench_command = {
    .name = "bench",
    .summary = "Times qtune beside the machine's limits and beside ggml.",
    .details = "Each --ggml DIR is a peer. The defaults are every format, 4096x4096, n of 1, 8,\n"
               "32 and 512, and about two minutes. The database is only read.",
    .flags = QT_FLAG_MODEL | QT_FLAG_FORMAT | QT_FLAG_SHAPE | QT_FLAG_BATCH | QT_FLAG_THREADS |
             QT_FLAG_BUDGET,
    .own = {[FLAG_VARIANTS] = {"variants", NULL, "time every variant side by side"},
            [FLAG_REGRET] = {"regret", NULL, "compare the dispatched choice with the best"}},
    .many_ggml = true,
    .run = bench_command,
};
