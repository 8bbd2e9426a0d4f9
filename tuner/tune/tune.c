// `qtune --model` and `qtune --all`: races the candidates and stores their times.
#include "tuner/cli/output.h"
#include "tuner/cli/progress.h"
#include "tuner/measure/clock.h"
#include "tuner/tune/summary.h"

#include <math.h>
#include <stdlib.h>

enum { FLAG_ALL, FLAG_FORCE };
enum { DEFAULT_SECONDS = 120 };

// Five pools, one for each layout and each path of the host, stay well under a gigabyte.
enum { CACHE_MULTIPLE = 2, MOST_ROTATION_BYTES = 112 << 20, MOST_OPERAND_BYTES = 176 << 20 };
enum { SMALL_BATCH_WEIGHTS = 8 << 20, LARGE_BATCH_WEIGHTS = 3 << 20 };
static const double LIMIT_SECONDS = 0.2;

// Every format is finished on one of these before the next begins.
static const struct qt_dimensions common_shapes[] = {{4096, 4096}, {1536, 1536}, {4096, 14336}};

struct tuning {
    const struct qt_options *options;
    const struct qt_targets *targets;
    struct qt_lab *lab;
    struct qt_ledger ledger;
    struct qt_sampling sampling;
    int threads[QT_MAX_LIST], thread_count; // the likeliest first
    struct qt_tasks tasks;
    struct qt_tally tally;
    double start, effort, effort_done;
    bool warned_of_load;
};

static void choose_threads(struct tuning *t) {
    const struct qt_machine *machine = &t->lab->machine;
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

static struct qt_trial trial_of(const struct tuning *t, const struct qt_task *task) {
    return (struct qt_trial){qt_subject_of(task->group, task->n, &t->sampling), .n = task->n,
                             .threads = task->threads};
}

static void list_tasks(struct tuning *t) {
    for (int i = 0; i < t->targets->count; i++)
        qt_add_tasks(&t->tasks, &t->targets->groups[i], &t->options->batches, t->threads,
                     t->thread_count);
    for (struct qt_task *task = t->tasks.at; task < t->tasks.at + t->tasks.count; task++) {
        const struct qt_subject subject = trial_of(t, task).subject;
        if (qt_operand_bytes(&subject, task->n) > MOST_OPERAND_BYTES) {
            if (task->threads == t->threads[0])
                qt_note("%s at n=%d is not measured: its operands take over %d MiB",
                        qt_group_label(task->group).text, task->n, MOST_OPERAND_BYTES >> 20);
            task->done = true;
            continue;
        }
        task->done = !t->options->own[FLAG_FORCE] && qt_ledger_has(&t->ledger, task);
        t->tally.kept += task->done;
        t->tally.missing += !task->done;
        t->effort += task->done ? 0 : qt_task_effort(task);
    }
}

static void show_progress(const struct tuning *t, const struct qt_task *task) {
    const double now = qt_now(), elapsed = now - t->start, by_budget = t->lab->deadline - now;
    const double by_pace = elapsed * (t->effort - t->effort_done) / t->effort_done;
    const double left = t->effort_done ? fmin(by_pace, by_budget) : by_budget;
    qt_progress(elapsed / (elapsed + left), left, qt_group_label(task->group).text);
}

static enum qt_outcome run_task(void *context, const struct qt_task *task, double allowance) {
    struct tuning *t = context;
    show_progress(t, task);
    const struct qt_trial trial = trial_of(t, task);
    struct qt_field field = qt_ledger_field(&t->ledger, task);
    enum qt_outcome outcome = qt_lab_measure(t->lab, &trial, &field, allowance);
    if (outcome == QT_OUTCOME_DONE && !qt_ledger_store(&t->ledger, task, &field))
        outcome = QT_OUTCOME_ERROR;
    qt_field_free(&field);
    if (outcome == QT_OUTCOME_DONE) {
        t->tally.measured++;
        t->tally.missing--;
        t->effort_done += qt_task_effort(task);
    }
    if (!t->warned_of_load && qt_lab_is_busy(t->lab)) {
        qt_note("the machine is busy, so choices are less certain; --force tunes again");
        t->warned_of_load = true;
    }
    return outcome;
}

static double read_clock(void *context) {
    (void)context;
    return qt_now();
}

// They only draw lines in reports, so a short budget is not spent on them.
static enum qt_outcome measure_limits(struct tuning *t) {
    enum { SHARE_OF_BUDGET = 50 };
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    for (int i = 0; i < t->thread_count && outcome == QT_OUTCOME_DONE; i++) {
        if (t->lab->deadline - t->start < SHARE_OF_BUDGET * LIMIT_SECONDS * (i + 1) ||
            (!t->options->own[FLAG_FORCE] && qt_ledger_has_limits(&t->ledger, t->threads[i])))
            continue;
        struct qt_field probes = {0};
        qt_add_probes(&probes, qt_cpu_features(), true);
        const struct qt_trial trial = {.subject.rotation_bytes = 4 * t->sampling.rotation_bytes,
                                       .threads = t->threads[i]};
        outcome = qt_lab_measure(t->lab, &trial, &probes, LIMIT_SECONDS);
        if (outcome == QT_OUTCOME_DONE &&
            !qt_ledger_store_limits(&t->ledger, trial.threads, &probes))
            outcome = QT_OUTCOME_ERROR;
        qt_field_free(&probes);
    }
    qt_worker_stop(&t->lab->own); // and with it the probe's memory
    return outcome;
}

static bool same_stage(const struct tuning *t, const struct qt_task *a, const struct qt_task *b) {
    return t->options->model_count || t->options->shape_count ||
           (a->group->m == b->group->m && a->group->k == b->group->k);
}

static enum qt_outcome run_tasks(struct tuning *t) {
    enum qt_outcome outcome = t->tally.missing ? measure_limits(t) : QT_OUTCOME_DONE;
    const struct qt_task *const end = t->tasks.at + t->tasks.count;
    for (struct qt_task *first = t->tasks.at; first < end && outcome == QT_OUTCOME_DONE;) {
        int count = 1;
        while (first + count < end && same_stage(t, first, first + count))
            count++;
        outcome = qt_run_schedule(
            &(struct qt_schedule){first, count, t->lab->deadline, read_clock, run_task, t});
        first += count;
    }
    qt_progress_clear();
    return outcome;
}

static int summarize(struct tuning *t) {
    // The summary is about what was measured, whatever this shell would force.
    struct qt_settings settings = t->lab->settings;
    settings.variant[0] = '\0';
    const struct qt_plan_host host = qt_lab_plan_host(t->lab);
    struct qt_planner *planner = qt_need(qt_planner_load(&settings, &host, QT_DB_READ));
    const struct qt_advisor advisor = {planner,    t->targets,      &t->options->batches,
                                       t->threads, t->thread_count, settings.pack_bytes};
    int status = QT_EXIT_DONE;
    if (qt_planner_status(planner)->fault)
        status = qt_error("%s", qt_planner_status(planner)->cause.text);
    else
        qt_print_summary(t->options, &t->ledger, &advisor, &t->tally);
    qt_planner_free(planner);
    return status;
}

static int run_tuning(struct tuning *t) {
    choose_threads(t);
    list_tasks(t);
    if (qt_lab_host(t->lab) < 0)
        qt_note("tuning without llama.cpp's own paths: %s; --ggml DIR names a libggml",
                t->lab->no_host.text);
    qt_catch_interrupts();
    const enum qt_outcome outcome = run_tasks(t);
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
                        double start) {
    struct tuning t = {options, targets, qt_lab_open(options), .start = start};
    if (!t.lab)
        return QT_EXIT_FAILED;
    t.lab->deadline = start + (options->budget ? options->budget : DEFAULT_SECONDS);
    t.sampling = (struct qt_sampling){
        SMALL_BATCH_WEIGHTS, LARGE_BATCH_WEIGHTS,
        .rotation_bytes = qt_rotation_bytes(&t.lab->machine, CACHE_MULTIPLE, MOST_ROTATION_BYTES)};
    const int status = qt_ledger_open(&t.ledger, t.lab, options->own[FLAG_FORCE]) ? run_tuning(&t)
                                                                                  : QT_EXIT_FAILED;
    qt_ledger_close(&t.ledger);
    qt_lab_close(t.lab);
    free(t.tasks.at);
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

static int tune(const struct qt_options *options) {
    const double start = qt_now();
    if (!options->model_count == !options->own[FLAG_ALL])
        return qt_usage_error("give either --model FILE or --all, or a command; try --help");
    struct qt_targets targets;
    int status = qt_targets_read(options, common_shapes, QT_COUNT(common_shapes), &targets);
    if (status == QT_EXIT_DONE && targets.count)
        status = tune_targets(options, &targets, start);
    else if (status == QT_EXIT_DONE)
        say_nothing_to_tune(options, &targets);
    qt_targets_free(&targets);
    qt_end_if_interrupted();
    return status;
}

const struct qt_command qt_tune_command = {
    .name = "tuning",
    .usage = "--model FILE | --all",
    .summary = "Measures kernel variants on this CPU and stores the results for llama.cpp to use.",
    .details =
        "Tuning takes up to two minutes. A second run measures only what is missing or stale.",
    .flags = QT_FLAG_MODEL | QT_FLAG_FORMAT | QT_FLAG_SHAPE | QT_FLAG_BATCH | QT_FLAG_THREADS |
             QT_FLAG_BUDGET,
    .own = {[FLAG_ALL] = {"all", NULL, "tune every format, on common shapes or on --shape"},
            [FLAG_FORCE] = {"force", NULL, "measure again what the database already holds"}},
    .run = tune,
};
