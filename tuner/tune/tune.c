// `qtune --model` and `qtune --all`: races the candidates and stores their times.
#include "tuner/tune/tune.h"

#include "dispatch/machine/resources.h"
#include "dispatch/plan/records.h"
#include "kernels/cpu.h"
#include "tuner/cli/options.h"
#include "tuner/cli/output.h"
#include "tuner/cli/progress.h"
#include "tuner/cli/shapes.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/probes.h"
#include "tuner/tune/parameters.h"
#include "tuner/tune/second.h"
#include "tuner/tune/summary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SECONDS = 120, LEAST_SECONDS_TO_RUN_A_MODEL = 10 };
// Without --budget, races are paced to be done after these seconds.
enum { MODEL_SECONDS = 27, COMMON_SHAPES_SECONDS = 80 };
// Per unit of effort, however many cases wait; and the share of a case's time for its first race.
static const double LEAST_SECONDS = 0.06, FIRST_RACE_SHARE = 0.7;

// There is a set of copies for each hold of qtune's and each path of the host.
enum { CACHE_MULTIPLE = 2, SETS_OF_COPIES = 5, MOST_OPERAND_BYTES = 176 << 20 };
enum { SMALL_BATCH_ELEMENTS = 8 << 20, LARGE_BATCH_ELEMENTS = 3 << 20 };
static const double LIMIT_SECONDS = 0.2;

struct tuning {
    const struct qt_options *options;
    const struct qt_targets *targets;
    const struct qt_recording *recording; // empty without --cases
    struct qt_harness *harness;
    struct qt_tuning_db db;
    struct qt_sampling sampling;
    int threads[QT_MAX_LIST], thread_count; // the likeliest first
    struct qt_cases cases;
    struct qt_tally tally;
    struct qt_closing closing;
    bool runs_model;   // after the races
    double start, aim; // of qt_now(); the races are paced to end at the second
    double effort, effort_done;
    bool has_searched, warned_of_load;
};

static void choose_threads(struct tuning *t) {
    const struct qt_machine *machine = &t->harness->machine;
    const struct qt_numbers *given = &t->options->threads;
    t->thread_count = given->count ? given->count : machine->thread_count_total;
    for (int i = 0; i < t->thread_count; i++) {
        const int threads = given->count ? given->at[i] : machine->thread_counts[i].threads;
        const int likeliest = machine->thread_counts[0].threads;
        t->threads[i] = threads;
        if (abs(threads - likeliest) < abs(t->threads[0] - likeliest)) {
            t->threads[i] = t->threads[0];
            t->threads[0] = threads;
        }
        t->sampling.threads = QT_MAX(t->sampling.threads, threads);
    }
    if (t->sampling.threads > machine->cpus)
        qt_note("%d threads are more than the %d usable CPUs", t->sampling.threads, machine->cpus);
}

static struct qt_trial trial_of(const struct tuning *t, const struct qt_case *c) {
    return qt_trial_of(c->target, c->n, c->threads, &t->sampling);
}

static void add_cases(struct tuning *t, const struct qt_target *target) {
    const struct qt_recording *recording = t->recording;
    if (!recording->count)
        qt_add_cases(&t->cases, target, &t->options->batches, t->threads, t->thread_count,
                     t->options->threads.count);
    for (const struct qt_recorded_case *c = recording->at; c < recording->at + recording->count;
         c++)
        if (!qt_compare_shapes(&c->shape, &target->shape))
            qt_add_cases(&t->cases, target, &(struct qt_numbers){1, {c->n}}, &c->threads, 1, true);
}

static void list_cases(struct tuning *t) {
    for (int i = 0; i < t->targets->count; i++)
        add_cases(t, &t->targets->at[i]);
    for (struct qt_case *c = t->cases.at; c < t->cases.at + t->cases.count; c++) {
        const struct qt_trial trial = trial_of(t, c);
        if (qt_operand_bytes(&trial) > MOST_OPERAND_BYTES) {
            if (c->threads == t->threads[0])
                qt_note("%s at n=%d is not measured: its operands take over %d MiB",
                        qt_shape_title(&c->target->shape).text, c->n, MOST_OPERAND_BYTES >> 20);
            c->done = true;
            continue;
        }
        const struct qt_race *race = qt_race_of(qt_planner_races(t->db.before), c);
        c->stored = !t->options->own[QT_TUNE_FORCE] && qt_is_stored(&t->db, c);
        c->done = c->stored && !(race && qt_is_doubtful(race));
        t->tally.kept += c->stored;
        t->tally.missing += !c->stored;
        t->effort += c->done ? 0 : qt_effort(c->n);
    }
}

static void show_progress(const struct tuning *t, const struct qt_case *c) {
    const double now = qt_now(), elapsed = now - t->start, by_budget = t->harness->deadline - now;
    const double by_pace = elapsed * (t->effort - t->effort_done) / t->effort_done;
    const double left = t->runs_model    ? t->closing.venue.deadline - now
                        : t->effort_done ? fmin(by_pace, by_budget)
                                         : by_budget;
    qt_progress(elapsed / (elapsed + left), left, qt_shape_title(&c->target->shape).text);
}

static enum qt_outcome run_case(void *context, const struct qt_case *c, double allowance) {
    struct tuning *t = context;
    show_progress(t, c);
    const struct qt_trial trial = trial_of(t, c);
    struct qt_results results = qt_candidates_of(&t->db, c);
    const double effort = qt_effort(c->n);
    const double paced = (t->aim - qt_now()) * effort / fmax(t->effort - t->effort_done, effort);
    allowance = fmin(allowance, fmax(paced, LEAST_SECONDS * effort));
    enum qt_outcome outcome =
        qt_harness_measure(t->harness, &trial, &results, FIRST_RACE_SHARE * allowance);
    const struct qt_race *before = qt_race_of(qt_planner_races(t->db.before), c);
    if (outcome == QT_OUTCOME_DONE)
        outcome = qt_race_again(t->harness, qt_planner_races(t->db.before), &c->target->shape,
                                &trial, &results, before && before->implausible,
                                (1 - FIRST_RACE_SHARE) * allowance);
    if (outcome == QT_OUTCOME_DONE && !qt_store_race(&t->db, c, &results))
        outcome = QT_OUTCOME_ERROR;
    free(results.at);
    if (outcome == QT_OUTCOME_DONE) {
        t->tally.measured++;
        --*(c->stored ? &t->tally.kept : &t->tally.missing);
        t->effort_done += effort;
    }
    if (!t->warned_of_load && qt_harness_is_busy(t->harness)) {
        qt_note("the machine is busy, so most choices will keep their defaults");
        t->warned_of_load = true;
    }
    return outcome;
}

static double read_clock(void *context) {
    (void)context;
    return qt_now();
}

// Measures a peak or, without one, the read bandwidth.
static enum qt_outcome measure_limit(struct tuning *t, const struct qt_peak *peak, int threads) {
    const struct qt_label name = peak ? qt_peak_limit(peak) : (struct qt_label){QT_READ_LIMIT};
    if (!t->options->own[QT_TUNE_FORCE] && qt_has_limit(&t->db, name.text, threads))
        return QT_OUTCOME_DONE;
    struct qt_results probes = {0};
    if (peak)
        qt_add_peak_probe(&probes, peak, qt_cpu_features());
    else
        qt_add_read_probes(&probes);
    const struct qt_trial trial = {.rotation_bytes = 4 * t->sampling.rotation_bytes,
                                   .threads = threads};
    enum qt_outcome outcome = qt_harness_measure(t->harness, &trial, &probes, LIMIT_SECONDS);
    const double rate = qt_probed_rate(&probes, probes.at->subject.kind);
    if (outcome == QT_OUTCOME_DONE && !qt_store_limit(&t->db, name.text, threads, rate))
        outcome = QT_OUTCOME_ERROR;
    free(probes.at);
    return outcome;
}

static bool is_first_with_its_peak(const struct qt_targets *targets, int index) {
    const char *name = qt_peak_of(&targets->at[index].shape)->name;
    int first = 0;
    while (strcmp(qt_peak_of(&targets->at[first].shape)->name, name) != 0)
        first++;
    return first == index;
}

// Limits only draw lines in reports, so a short budget is not spent on them. Nor does an
// unoptimized build store any: its loops would not reach them.
static enum qt_outcome measure_limits(struct tuning *t) {
    enum { SHARE_OF_BUDGET = 50 };
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    for (int i = 0; i < t->thread_count && outcome == QT_OUTCOME_DONE && qt_build_is_optimized() &&
                    t->harness->deadline - t->start >= SHARE_OF_BUDGET * LIMIT_SECONDS * (i + 1);
         i++) {
        outcome = measure_limit(t, NULL, t->threads[i]);
        for (int target = 0; target < t->targets->count && outcome == QT_OUTCOME_DONE; target++)
            if (is_first_with_its_peak(t->targets, target))
                outcome =
                    measure_limit(t, qt_peak_of(&t->targets->at[target].shape), t->threads[i]);
    }
    qt_worker_stop(&t->harness->own); // and with it the probe's memory
    return outcome;
}

// Parameters are for the whole machine, so a run that names its cases leaves them alone. They get a
// share of the time, and no search starts that could not end within it.
static enum qt_outcome search_parameters(struct tuning *t) {
    enum { SHARE_OF_BUDGET = 6, USUAL_SECONDS = 3 };
    const double start = qt_now(), end = start + (t->harness->deadline - start) / SHARE_OF_BUDGET;
    const bool names_cases =
        t->options->given & (QT_FLAG_OPERATION | QT_FLAG_FORMAT | QT_FLAG_SHAPE | QT_FLAG_BATCH);
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    for (int i = 0; i < t->thread_count && !names_cases && qt_build_is_optimized(); i++)
        QT_EACH_OPERATION (operation)
            if (outcome == QT_OUTCOME_DONE && qt_now() + USUAL_SECONDS < end)
                outcome =
                    qt_tune_parameters(&t->db, operation, t->threads[i], t->sampling.rotation_bytes,
                                       t->options->own[QT_TUNE_FORCE], end);
    return outcome;
}

static enum qt_outcome run_cases(struct tuning *t) {
    enum qt_outcome outcome = t->has_searched ? QT_OUTCOME_DONE : search_parameters(t);
    t->has_searched = true;
    if (outcome == QT_OUTCOME_DONE && t->effort)
        outcome = measure_limits(t);
    const struct qt_case *const end = t->cases.at + t->cases.count;
    for (struct qt_case *first = t->cases.at; first < end && outcome == QT_OUTCOME_DONE;) {
        int count = 1;
        while (first + count < end && first[count].target->stage == first->target->stage)
            count++;
        outcome = qt_run_schedule(
            &(struct qt_schedule){first, count, t->harness->deadline, read_clock, run_case, t});
        first += count;
    }
    qt_progress_clear();
    return outcome;
}

static int summarize(struct tuning *t) {
    // The summary is about what was measured, whatever this shell would force.
    t->harness->settings.variant[0] = '\0';
    struct qt_planner *planner = qt_harness_planner(t->harness, true);
    const struct qt_advisor advisor = {t->targets, qt_plan_targets(planner, t->targets),
                                       &t->options->batches, t->threads, t->thread_count};
    for (const struct qt_case *c = t->cases.at; c < t->cases.at + t->cases.count; c++) {
        const struct qt_race *race = qt_race_of(qt_planner_races(planner), c);
        t->tally.doubtful += race && qt_is_doubtful(race);
    }
    int status = QT_EXIT_DONE;
    if (qt_planner_status(planner)->fault)
        status = qt_error("%s", qt_planner_status(planner)->cause.text);
    else
        qt_print_summary(t->options, &t->closing, &advisor, &t->tally, t->recording);
    free(advisor.plans.at);
    qt_planner_free(planner);
    return status;
}

static bool can_run_model(struct tuning *t) {
    const struct qt_options *options = t->options;
    struct qt_error *why = &t->closing.why_none;
    if (!options->model_count || options->own[QT_TUNE_KERNELS_ONLY])
        return false;
    if (options->model_count > 1)
        return qt_fail(why, "several are given");
    if (options->given & (QT_FLAG_OPERATION | QT_FLAG_FORMAT | QT_FLAG_BATCH))
        return qt_fail(why, "only a part of it is tuned");
    if (options->budget && options->budget < LEAST_SECONDS_TO_RUN_A_MODEL)
        return qt_fail(why, "it needs a larger --budget");
    return qt_closing_prepare(&t->closing, options->models[0]);
}

// The races get half of the time, and what is left if the model turns out not to run.
static enum qt_outcome race_and_run_model(struct tuning *t) {
    struct qt_harness *harness = t->harness;
    const double deadline = harness->deadline;
    harness->deadline = (t->start + deadline) / 2;
    t->aim = fmin(t->aim, t->start + 0.8 * (harness->deadline - t->start));
    enum qt_outcome outcome = run_cases(t);
    harness->deadline = deadline;
    if (outcome != QT_OUTCOME_DONE && outcome != QT_OUTCOME_OUT_OF_TIME)
        return outcome;
    qt_worker_stop(&harness->own); // the model needs their memory
    qt_worker_stop(&harness->peers[harness->host]);
    if (!t->tally.measured && !t->options->own[QT_TUNE_FORCE])
        qt_closing_recall(&t->closing);
    if (t->closing.has_verdict)
        return outcome;
    outcome = qt_closing_measure(&t->closing);
    qt_progress_clear();
    const bool goes_on = outcome == QT_OUTCOME_DONE || outcome == QT_OUTCOME_OUT_OF_TIME;
    return goes_on && !t->closing.has_verdict && t->tally.missing ? run_cases(t) : outcome;
}

static int run_tuning(struct tuning *t) {
    choose_threads(t);
    list_cases(t);
    if (t->harness->host < 0)
        qt_note("tuning without llama.cpp's own paths: %s; --ggml DIR names a libggml",
                t->harness->no_host.text);
    const struct qt_numbers *contexts = &t->options->contexts;
    t->closing =
        (struct qt_closing){{.start = t->start, .deadline = t->harness->deadline},
                            &t->db,
                            t->targets,
                            t->threads,
                            t->thread_count,
                            .depth = contexts->count ? contexts->at[contexts->count - 1] : 0};
    t->runs_model = can_run_model(t);
    qt_catch_interrupts();
    const enum qt_outcome outcome = t->runs_model ? race_and_run_model(t) : run_cases(t);
    if (outcome == QT_OUTCOME_ERROR)
        return QT_EXIT_FAILED;
    if (outcome == QT_OUTCOME_INTERRUPTED)
        return qt_error("interrupted; %d cases are stored, and the next run goes on from there",
                        t->tally.measured + t->tally.kept);
    if (!t->tally.measured && !t->tally.kept)
        return qt_error(t->tally.missing
                            ? "the budget ran out before the first measurement; raise --budget"
                            : "every case is too large to measure; give a smaller --batch");
    return summarize(t);
}

static int tune_targets(const struct qt_options *options, const struct qt_targets *targets,
                        const struct qt_recording *recording, double start) {
    struct tuning t = {options, targets, recording, qt_harness_open(options), .start = start};
    if (!t.harness)
        return QT_EXIT_FAILED;
    t.harness->deadline = start + (options->budget ? options->budget : DEFAULT_SECONDS);
    t.aim = start + (options->budget                            ? 0.9 * options->budget
                     : options->model_count || recording->count ? MODEL_SECONDS
                                                                : COMMON_SHAPES_SECONDS);
    t.sampling = (struct qt_sampling){
        SMALL_BATCH_ELEMENTS, LARGE_BATCH_ELEMENTS,
        .rotation_bytes = qt_rotation_bytes(&t.harness->machine, CACHE_MULTIPLE, SETS_OF_COPIES,
                                            qt_available_memory(""))};
    const int status = qt_tuning_db_open(&t.db, t.harness, options->own[QT_TUNE_FORCE])
                           ? run_tuning(&t)
                           : QT_EXIT_FAILED;
    qt_tuning_db_close(&t.db);
    qt_harness_close(t.harness);
    free(t.cases.at);
    free(t.closing.venue.bench.preload);
    return status;
}

static void say_nothing_to_tune(const struct qt_options *options,
                                const struct qt_targets *targets) {
    if (options->json)
        qt_print_json(json_pack("{s:i, s:i, s:i, s:[], s:s}", "measured", 0, "kept", 0, "missing",
                                0, "formats", "nothing_to_tune", qt_targets_why_none(targets)));
    else
        qt_line("%s: nothing to tune: %s", options->models[0], qt_targets_why_none(targets));
}

// The options get the program's threads, its least and greatest n, and its ggml unless one is
// named.
static int tune_recorded(struct qt_options options, double start) {
    struct qt_recording recording = {0};
    struct qt_targets targets;
    int status = qt_recording_read(options.own[QT_TUNE_CASES], &recording, &targets);
    int least = INT_MAX, most = 1;
    for (const struct qt_recorded_case *c = recording.at; c < recording.at + recording.count; c++) {
        qt_numbers_add(&options.threads, c->threads);
        least = QT_MIN(least, c->n);
        most = QT_MAX(most, c->n);
    }
    qt_numbers_add(&options.batches, least);
    qt_numbers_add(&options.batches, most);
    // A file must not choose a library to load, so only that of a program just run is taken.
    if (options.operand_count && !options.ggml_count && *recording.ggml &&
        qt_ggml_locate(recording.ggml, &(struct qt_ggml_place){0}, &(struct qt_error){""}))
        options.ggml[options.ggml_count++] = recording.ggml;
    if (status == QT_EXIT_DONE)
        status = tune_targets(&options, &targets, &recording, start);
    qt_targets_free(&targets);
    free(recording.at);
    qt_end_if_interrupted();
    return status;
}

static int tune(const struct qt_options *options) {
    const double start = qt_now();
    if (options->own[QT_TUNE_CASES])
        return options->given & (QT_TARGET_FLAGS | QT_FLAG_BATCH | QT_FLAG_THREADS) ||
                       options->own[QT_TUNE_ALL]
                   ? qt_usage_error("--cases goes with no other flag that names cases")
                   : tune_recorded(*options, start);
    const bool names_cases = options->given & (QT_FLAG_OPERATION | QT_FLAG_FORMAT | QT_FLAG_SHAPE);
    if (options->own[QT_TUNE_ALL] ? options->model_count : !options->model_count && !names_cases)
        return qt_usage_error("give either --model FILE or --all, or a command; try --help");
    struct qt_targets targets;
    int status = qt_targets_read(options, INT_MAX, &targets);
    if (status == QT_EXIT_DONE && targets.count)
        status = tune_targets(options, &targets, &(struct qt_recording){0}, start);
    else if (status == QT_EXIT_DONE)
        say_nothing_to_tune(options, &targets);
    qt_targets_free(&targets);
    qt_end_if_interrupted();
    return status;
}

const struct qt_command qt_tune_command = {
    .name = "tuning",
    .usage = "--model FILE | --all | --format LIST --shape LIST",
    .summary = "Measures kernel variants on this CPU and stores the results for llama.cpp to use.",
    .details =
        "Tuning takes up to two minutes. A second run measures only what is missing or stale, or\n"
        "was measured on a busy machine.",
    .flags = QT_TARGET_FLAGS | QT_FLAG_BATCH | QT_FLAG_THREADS | QT_FLAG_BUDGET,
    .own = {[QT_TUNE_ALL] = {"all", NULL, "tune every format, on common shapes or on --shape"},
            [QT_TUNE_FORCE] = {"force", NULL, "measure again what the database already holds"},
            [QT_TUNE_KERNELS_ONLY] = {"kernels-only", NULL, "do not end by running the model"},
            [QT_TUNE_CASES] = {"cases", "FILE", "tune the cases that QTUNE_RECORD has written"}},
    .run = tune,
};
