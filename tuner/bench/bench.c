// `qtune bench`: decides what runs in each case, and measures.
#include "tuner/bench/cases.h"

#include "dispatch/machine/resources.h"
#include "dispatch/plan/budget.h"
#include "dispatch/plan/records.h"
#include "tuner/cli/options.h"
#include "tuner/cli/output.h"
#include "tuner/cli/progress.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/sampling.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FLAG_VARIANTS, FLAG_REGRET, FLAG_SCALING, FLAG_REPORT };
enum { DEFAULT_SECONDS = 120, CACHE_MULTIPLE = 3 };
enum { SAMPLED_ELEMENTS = 16 << 20 };

static const struct qt_numbers default_batches = {4, {1, 8, 32, 512}};

// Each case stands alone, so its pack may take the whole budget.
static struct qt_subject chosen(const struct qt_harness *harness, struct qt_planner *planner,
                                struct qt_bench_case *c) {
    const struct qt_plan *plan =
        qt_need((void *)qt_first_plan(planner, &c->target->shape, 1, c->threads));
    const struct qt_candidate *candidate =
        qt_plan_explain(plan, true, c->n, c->threads, NULL).candidate;
    c->hold = plan->hold;
    return (struct qt_subject){.candidate = candidate,
                               .peer = candidate->is_handoff ? harness->host : 0};
}

static bool choose_all(struct qt_bench *bench) {
    struct qt_planner *tuned = qt_harness_planner(bench->harness, true);
    struct qt_planner *untuned = qt_harness_planner(bench->harness, false);
    bench->harness->found = qt_planner_races(tuned)->found;
    const struct qt_races_status *status = qt_planner_status(tuned);
    const bool ok = !status->fault;
    qt_note("%s", ok ? status->message.text : status->cause.text);
    for (struct qt_bench_case *c = bench->cases; ok && c < bench->cases + bench->count; c++) {
        c->untuned = chosen(bench->harness, untuned, c);
        c->dispatched = chosen(bench->harness, tuned, c);
    }
    qt_planner_free(tuned);
    qt_planner_free(untuned);
    return ok;
}

static void keep(struct qt_results *results, struct qt_subject subject) {
    struct qt_result *result = (qt_is_variant(&subject) ? qt_results_add(results, subject)
                                                        : qt_results_find(results, subject));
    if (result)
        result->kept = true;
}

static void list_subjects(const struct qt_bench *bench, struct qt_bench_case *c) {
    const struct qt_harness *harness = bench->harness;
    const struct qt_shape *shape = &c->target->shape;
    struct qt_results *results = &c->results;
    if (bench->every_variant || bench->regret)
        qt_add_variants(results, shape, c->n, harness->settings.allowed, qt_host_has_blas(harness));
    for (int peer = 0; peer < harness->peer_count; peer++)
        if ((!bench->regret || peer == harness->host) && qt_peer_runs(harness, peer, shape))
            qt_add_handoffs(results, shape->operation, peer);
    for (int i = 0; i < results->count; i++)
        results->at[i].kept =
            qt_is_variant(&results->at[i].subject) ? bench->every_variant : !bench->regret;
    keep(results, c->dispatched);
    if (bench->regret) {
        keep(results, c->untuned);
        return;
    }
    qt_add_peak_probe(results, qt_peak_of(shape), harness->settings.allowed);
    if (c->n <= QT_LARGEST_SMALL_BATCH)
        qt_add_read_probes(results);
}

// A shape that is asked for by name is timed whole.
static struct qt_trial trial_of(const struct qt_bench *bench, const struct qt_bench_case *c) {
    const int64_t elements = bench->has_model ? SAMPLED_ELEMENTS : 0;
    const struct qt_sampling sampling = {elements, elements, c->threads, bench->rotation_bytes};
    return qt_trial_of(c->target, c->n, c->threads, &sampling);
}

static bool fits_in_memory(const struct qt_bench *bench, const struct qt_bench_case *c) {
    enum { COPIES_PER_PROCESS = 4 };
    const struct qt_trial trial = trial_of(bench, c);
    const double available = (double)qt_available_memory("");
    const double needed =
        (bench->harness->peer_count + 1) *
        (COPIES_PER_PROCESS * qt_operand_bytes(&trial) + 2.0 * (double)trial.rotation_bytes);
    if (needed > available && available > 0)
        qt_error("%s at n=%d needs about %.1f GB of memory, and %.1f GB are available",
                 qt_shape_title(&c->target->shape).text, c->n, 1e-9 * needed, 1e-9 * available);
    return needed <= available || available == 0;
}

static bool list_cases(struct qt_bench *bench, const struct qt_targets *targets,
                       const struct qt_options *options) {
    const struct qt_machine *machine = &bench->harness->machine;
    const struct qt_numbers usual =
        bench->scaling ? qt_scaling_threads(machine)
                       : (struct qt_numbers){1, {machine->thread_counts[0].threads}};
    const struct qt_numbers *threads = options->threads.count ? &options->threads : &usual;
    const struct qt_numbers *batches =
        options->batches.count ? &options->batches : &default_batches;
    const int per_target = threads->count * batches->count;
    bench->cases = qt_need(calloc((size_t)targets->count * per_target, sizeof *bench->cases));
    QT_EACH_OPERATION (operation)
        for (int i = 0; i < targets->count * per_target; i++) {
            const struct qt_bench_case c = {
                &targets->at[i / per_target], .n = batches->at[i % batches->count],
                .threads = threads->at[i % per_target / batches->count]};
            if (c.target->shape.operation != operation)
                continue;
            if (!fits_in_memory(bench, &c))
                return false;
            bench->cases[bench->count++] = c;
        }
    return true;
}

// Counts qtune's own failures; a peer's only leaves a gap in the table.
static int report_failures(const struct qt_bench *bench, const struct qt_bench_case *c) {
    int own = 0;
    for (const struct qt_result *at = c->results.at; at < c->results.at + c->results.count; at++) {
        if (!*at->failure || at->as_plain)
            continue;
        const bool peer = qt_runs_in_ggml(&at->subject);
        const char *name = at->subject.candidate ? at->subject.candidate->name : "a probe";
        qt_note("%s at n=%d: %s: %s", qt_shape_title(&c->target->shape).text, c->n,
                peer ? bench->harness->peers[at->subject.peer].info.name : name, at->failure);
        own += !peer;
    }
    return own;
}

// Leaves in `bench` the cases that were measured.
static int measure(struct qt_bench *bench, double deadline) {
    double all_effort = 0, done_effort = 0;
    for (int i = 0; i < bench->count; i++)
        all_effort += qt_effort(bench->cases[i].n);
    const double start = qt_now();
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    int done = 0, failures = 0;
    for (; done < bench->count; done++) {
        struct qt_bench_case *c = &bench->cases[done];
        const double now = qt_now(), left = deadline - now, share = done_effort / all_effort;
        qt_progress(share, done ? fmin(left, (now - start) * (1 - share) / share) : left,
                    qt_shape_title(&c->target->shape).text);
        list_subjects(bench, c);
        const struct qt_trial trial = trial_of(bench, c);
        // A fifth is held back for the cases that overrun.
        const double allowance = 0.8 * left * qt_effort(c->n) / (all_effort - done_effort);
        outcome = qt_harness_measure(bench->harness, &trial, &c->results, allowance);
        if (outcome != QT_OUTCOME_DONE) {
            free(c->results.at);
            break;
        }
        failures += report_failures(bench, c);
        done_effort += qt_effort(c->n);
    }
    qt_progress_clear();
    if (done < bench->count && outcome != QT_OUTCOME_ERROR)
        qt_note("%s after %d of %d cases",
                outcome == QT_OUTCOME_INTERRUPTED ? "interrupted" : "the budget ran out", done,
                bench->count);
    bench->count = done;
    return failures || !done || outcome == QT_OUTCOME_ERROR ? QT_EXIT_FAILED : QT_EXIT_DONE;
}

// Fills in the object or, with NULL, prints tables.
static void report(const struct qt_bench *bench, json_t *json) {
    const struct qt_bench_case *end = bench->cases + bench->count;
    for (struct qt_bench part = *bench; part.cases < end; part.cases += part.count) {
        const struct qt_operation *operation = part.cases->target->shape.operation;
        for (part.count = 1; part.cases + part.count < end &&
                             part.cases[part.count].target->shape.operation == operation;)
            part.count++;
        if (!json && qt_operation_index(operation))
            printf("%s%s\n\n", part.cases == bench->cases ? "" : "\n", operation->name);
        json_t *own = json ? qt_json_part(json, operation) : NULL;
        if (json || !bench->scaling || bench->regret || bench->every_variant)
            (bench->regret ? qt_report_regret : qt_report_peers)(&part, own);
        if (bench->scaling)
            qt_report_scaling(&part, own);
    }
}

// It describes the machine well enough to be read elsewhere.
static json_t *as_json(const struct qt_bench *bench) {
    const struct qt_machine *m = &bench->harness->machine;
    json_t *json = json_pack("{s:o, s:b, s:s, s:s, s:{s:o, s:i, s:i, s:i, s:i, s:I}}", "cpu",
                             qt_json_text(m->name), "busy", qt_harness_is_busy(bench->harness),
                             "version", QT_VERSION, "revision", qt_build_revision(), "machine",
                             "identity", qt_json_text(m->identity), "cpus", m->cpus, "cores",
                             m->cores, "core_kinds", m->core_kinds, "numa_nodes", m->numa_nodes,
                             "cache_bytes", (json_int_t)m->cache_bytes);
    report(bench, json);
    return json;
}

// The file must be new, so that no database or model is lost to a slip.
static FILE *open_report(const char *path) {
    FILE *file = fopen(path, "wxe");
    if (!file)
        qt_error("%s: %s", path, strerror(errno));
    return file;
}

static bool write_report(const struct qt_bench *bench, FILE *file, const char *path) {
    json_t *json = bench->count ? as_json(bench) : NULL;
    const bool written = json && !json_dumpf(json, file, JSON_INDENT(1) | JSON_REAL_PRECISION(6)) &&
                         putc('\n', file) > 0;
    json_decref(json);
    if (!fclose(file) && written) {
        qt_note("wrote %s", path);
        return true;
    }
    if (bench->count)
        qt_error("%s: %s", path, strerror(errno));
    remove(path);
    return false;
}

static int run_bench(const struct qt_options *options, const struct qt_targets *targets) {
    const double deadline = qt_now() + (options->budget ? options->budget : DEFAULT_SECONDS);
    struct qt_bench bench = {.harness = qt_harness_open(options),
                             .every_variant = options->own[FLAG_VARIANTS],
                             .regret = options->own[FLAG_REGRET],
                             .scaling = options->own[FLAG_SCALING] || options->own[FLAG_REPORT],
                             .has_model = options->model_count};
    if (!bench.harness)
        return QT_EXIT_FAILED;
    if (options->budget)
        bench.harness->deadline = deadline;
    if (!bench.harness->peer_count)
        qt_note("measuring without ggml: %s", bench.harness->no_host.text);
    // Each process may hold the weights in two ways.
    bench.rotation_bytes =
        qt_rotation_bytes(&bench.harness->machine, CACHE_MULTIPLE,
                          2 * (bench.harness->peer_count + 1), qt_available_memory(""));
    int status = QT_EXIT_FAILED;
    const char *path = options->own[FLAG_REPORT];
    FILE *file = NULL;
    if (list_cases(&bench, targets, options) && choose_all(&bench) &&
        (!path || (file = open_report(path)))) {
        qt_catch_interrupts();
        status = measure(&bench, deadline);
        if (qt_harness_is_busy(bench.harness))
            qt_note("the machine is busy: these figures are less certain");
        if (bench.count && options->json)
            qt_print_json(as_json(&bench));
        else if (bench.count)
            report(&bench, NULL);
        if (file && !write_report(&bench, file, path))
            status = QT_EXIT_FAILED;
    }
    for (int i = 0; i < bench.count; i++)
        free(bench.cases[i].results.at);
    free(bench.cases);
    qt_harness_close(bench.harness);
    return status;
}

static int bench_command(const struct qt_options *given) {
    struct qt_options chosen_options = *given, *options = &chosen_options;
    // Many thread counts leave time for only a few formats and n.
    if (options->own[FLAG_SCALING] || options->own[FLAG_REPORT]) {
        if (!(options->given & (QT_FLAG_MODEL | QT_FLAG_OPERATION | QT_FLAG_FORMAT)))
            qt_set_flag(options, QT_FLAG_FORMAT, "q4_k,q8_0");
        if (!options->batches.count)
            qt_set_flag(options, QT_FLAG_BATCH, "1,512");
    }
    struct qt_targets targets;
    int status = qt_targets_read(options, 0, &targets);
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
    .flags = QT_TARGET_FLAGS | QT_FLAG_BATCH | QT_FLAG_THREADS | QT_FLAG_BUDGET,
    .own = {[FLAG_VARIANTS] = {"variants", NULL, "time every variant side by side"},
            [FLAG_REGRET] = {"regret", NULL, "compare the dispatched choice with the best"},
            [FLAG_SCALING] = {"scaling", NULL, "show how speed grows from one thread to all"},
            [FLAG_REPORT] = {"report", "FILE", "the same, and write all figures to a new file"}},
    .many_ggml = true,
    .run = bench_command,
};
