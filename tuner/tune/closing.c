#include "tuner/tune/closing.h"

#include "db/text.h"
#include "dispatch/machine/resources.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/racing.h"
#include "tuner/run/hook.h"
#include "tuner/verdict/wording.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The file's pages stay in the cache beside packs or repacked weights, as far as there is room.
static const double MEMORY_PER_BYTE = 1.5;
// The tuned plan has lost if it is this much slower in this share of the rounds.
static const double LOSS = 0.99, LOST_ROUNDS = 0.7;
// A setting leaves llama.cpp's default if it gains this much in every one of two or three rounds.
static const double SETTING_MARGIN = 1.02;
enum { LEAST_ROUNDS = 2, USUAL_ROUNDS = 3, USUAL_DEPTH = 4096 };

// How many tokens of each phase a time is the sum of.
struct measure {
    double tokens[QT_PHASE_COUNT];
};

static const struct measure generation = {{1, 0}}, prompting = {{0, 1}};

static struct measure workload_of(const struct qt_closing *c) {
    const struct qt_shape *shape = &c->targets->at->shape;
    const double generated =
        qt_generated_runs(c->db->harness->settings.workload, shape) / qt_token_share(shape);
    return (struct measure){{generated, QT_PROMPT_TOKENS}};
}

static double time_of(const struct qt_contender *contender, int round, struct measure measure) {
    const double *seconds = contender->seconds[round];
    return measure.tokens[QT_GENERATION] * seconds[QT_GENERATION] +
           measure.tokens[QT_PROMPTING] * seconds[QT_PROMPTING];
}

// One contender's speed over another's, in the rounds that both have run.
struct gains {
    int count, losses;
    double median, least;
};

static struct gains gains_of(const struct qt_contender *own, const struct qt_contender *other,
                             struct measure measure) {
    struct gains gains = {.count = QT_MIN(own->rounds, other->rounds)};
    double ratios[QT_MAX_ROUNDS];
    for (int round = 0; round < gains.count; round++) {
        ratios[round] = time_of(other, round, measure) / time_of(own, round, measure);
        gains.losses += ratios[round] < LOSS;
    }
    if (gains.count) {
        gains.median = qt_median(ratios, gains.count);
        gains.least = ratios[0];
    }
    return gains;
}

static struct qt_llama_setup usual_setup(const struct qt_closing *c) {
    return (struct qt_llama_setup){QT_TUNED, c->threads[0], QT_USUAL_MICRO_BATCH,
                                   .flash_attention = true};
}

// It gets a share of the time that is left. Its contenders start out in the usual setup.
static struct qt_contest new_contest(struct qt_closing *c, int count, double share) {
    struct qt_contest contest = {&c->venue, .count = count,
                                 .until = qt_now() + share * (c->venue.deadline - qt_now())};
    for (int i = 0; i < count; i++)
        contest.at[i].setup = usual_setup(c);
    return contest;
}

static bool has_lost(const struct qt_closing *c, const struct qt_contest *contest) {
    const struct gains gains =
        gains_of(&contest->at[QT_TUNED], &contest->at[QT_UNTUNED], workload_of(c));
    return gains.count && gains.losses >= LOST_ROUNDS * gains.count && !qt_venue_is_busy(&c->venue);
}

static void compare_ways(struct qt_closing *c, enum qt_context context, double share) {
    struct qt_contest contest = new_contest(c, QT_WAY_COUNT, share);
    for (enum qt_way way = 0; way < QT_WAY_COUNT; way++)
        contest.at[way].setup.way = way;
    const int rounds = context == QT_DEEP_CONTEXT ? LEAST_ROUNDS : USUAL_ROUNDS;
    qt_fit_load(&contest, context == QT_DEEP_CONTEXT ? c->depth : 0, rounds);
    while (contest.rounds < rounds + 2 && qt_run_round(&contest))
        continue;
    // Noise must not veto a plan, so a loss is checked with time that later contests would get.
    contest.at[QT_STOCK].out = true;
    contest.until = (qt_now() + c->venue.deadline) / 2;
    while (has_lost(c, &contest) && qt_run_round(&contest))
        continue;
    c->verdict.lost |= has_lost(c, &contest);
    c->venue.tuned_fails |= qt_fails_alone(&contest.at[QT_TUNED], &contest.at[QT_UNTUNED]) &&
                            contest.at[QT_STOCK].outcome == QT_OUTCOME_DONE;

    struct qt_model_speed speed = {{contest.load.tokens[0], contest.load.tokens[1]},
                                   contest.load.depth,
                                   .rounds = contest.rounds};
    for (enum qt_way way = 0; way < QT_WAY_COUNT; way++)
        for (int phase = 0; phase < QT_PHASE_COUNT; phase++) {
            const struct qt_contender *at = &contest.at[way];
            double seconds[QT_MAX_ROUNDS];
            if (!at->rounds)
                return;
            for (int round = 0; round < at->rounds; round++)
                seconds[round] = at->seconds[round][phase];
            speed.nanoseconds[way][phase] = llround(1e9 * qt_median(seconds, at->rounds));
        }
    c->verdict.speeds[context] = speed;
}

// The first contender has llama.cpp's default. The next `rivals` run for as long as they beat it
// by either measure, and any others throughout.
static void run_rivals(struct qt_contest *contest, int rivals, struct measure first,
                       struct measure second) {
    for (int left = 1; left && contest->rounds < USUAL_ROUNDS && qt_run_round(contest);) {
        left = 0;
        for (int i = 1; i < contest->count; i++) {
            struct qt_contender *at = &contest->at[i];
            at->out |=
                i <= rivals && fmax(gains_of(at, contest->at, first).least,
                                    gains_of(at, contest->at, second).least) < SETTING_MARGIN;
            left += !at->out;
        }
    }
}

// `values` has those of the default and of the rivals.
static void settle(struct qt_closing *c, const struct qt_contest *contest, enum qt_setting setting,
                   const int *values, int rivals, struct measure measure) {
    if (!contest->at[0].rounds || qt_venue_is_busy(&c->venue))
        return;
    c->verdict.settings[setting].value = values[0];
    for (int i = 1; i <= rivals; i++) {
        const struct gains gains = gains_of(&contest->at[i], contest->at, measure);
        const int64_t gain = llround(QT_GAIN_UNIT * gains.median);
        if (!contest->at[i].out && gains.count >= LEAST_ROUNDS && gains.least >= SETTING_MARGIN &&
            gain > c->verdict.settings[setting].gain) {
            c->verdict.settings[setting].value = values[i];
            c->verdict.settings[setting].gain = gain;
        }
    }
}

// A count that has not met the machine's likeliest is no advice.
static void find_threads(struct qt_closing *c, double share) {
    if (c->verdict.on_other_threads)
        return;
    if (c->thread_count == 1) {
        c->verdict.settings[QT_THREADS].value = c->verdict.settings[QT_BATCH_THREADS].value =
            c->threads[0];
        return;
    }
    struct qt_contest contest = new_contest(c, c->thread_count, share);
    for (int i = 0; i < contest.count; i++)
        contest.at[i].setup.threads = c->threads[i];
    qt_fit_load(&contest, 0, LEAST_ROUNDS);
    run_rivals(&contest, contest.count - 1, generation, prompting);
    settle(c, &contest, QT_THREADS, c->threads, contest.count - 1, generation);
    settle(c, &contest, QT_BATCH_THREADS, c->threads, contest.count - 1, prompting);
}

static void find_attention(struct qt_closing *c, double share) {
    struct qt_contest contest = new_contest(c, 3, share);
    contest.at[1].setup.flash_attention = false;
    contest.at[2].setup.quantized_cache = true;
    const struct measure workload = workload_of(c);
    qt_fit_load(&contest, c->depth, LEAST_ROUNDS);
    run_rivals(&contest, 1, workload, workload);
    settle(c, &contest, QT_FLASH_ATTENTION, (const int[]){QT_FLASH_ON, QT_FLASH_OFF}, 1, workload);
    const struct gains gains = gains_of(&contest.at[2], contest.at, workload);
    if (gains.count && !qt_venue_is_busy(&c->venue)) {
        c->verdict.settings[QT_QUANTIZED_CACHE].value = 1;
        c->verdict.settings[QT_QUANTIZED_CACHE].gain = llround(QT_GAIN_UNIT * gains.median);
    }
}

// A size shows only in a prompt that fills it.
static void find_micro_batch(struct qt_closing *c) {
    static const int sizes[] = {QT_USUAL_MICRO_BATCH, 256, 1024, 2048};
    for (int count = QT_COUNT(sizes); count > 1; count--) {
        struct qt_contest contest = new_contest(c, count, 1);
        for (int i = 0; i < count; i++) {
            contest.at[i].setup.micro_batch = sizes[i];
            contest.at[i].setup.threads =
                (int)c->verdict.settings[QT_BATCH_THREADS].value ?: c->threads[0];
            contest.load.tokens[QT_PROMPTING] = QT_MAX(contest.load.tokens[QT_PROMPTING], sizes[i]);
        }
        if (qt_now() + LEAST_ROUNDS * qt_round_seconds(&contest) > contest.until)
            continue;
        run_rivals(&contest, count - 1, prompting, prompting);
        settle(c, &contest, QT_MICRO_BATCH, sizes, count - 1, prompting);
        return;
    }
}

bool qt_closing_prepare(struct qt_closing *c, const char *model) {
    const struct qt_harness *harness = c->db->harness;
    struct qt_llama_bench *bench = &c->venue.bench;
    if (harness->host < 0 || !qt_find_llama_bench(&harness->peers[harness->host].place, bench))
        return qt_fail(&c->why_none, "no llama-bench is at hand");
    if (c->targets->model.only_embeds)
        return qt_fail(&c->why_none, "it generates no text");
    double bytes = 0;
    for (int i = 0; i < c->targets->model.file_count; i++)
        bytes += (double)c->targets->model.files[i].bytes;
    if (MEMORY_PER_BYTE * bytes > (double)qt_available_memory(""))
        return qt_fail(&c->why_none, "it does not fit into the available memory");
    char *hook = qt_find_hook();
    bench->preload = hook ? qt_preload_value(hook) : NULL;
    bench->model = c->targets->model.files[0].path; // llama.cpp takes only the first shard
    bench->db = harness->settings.db;
    free(hook);
    const char *name = strrchr(model, '/');
    snprintf(c->verdict.model, sizeof c->verdict.model, "%s", name ? name + 1 : model);
    qt_make_printable(c->verdict.model);
    qt_verdict_revision(qt_planner_races(c->db->before), c->verdict.revision);
    for (const struct qt_target *at = c->targets->at; at < c->targets->at + c->targets->all_count;
         at++)
        c->verdict.formats |= qt_format_bit(&at->shape);
    c->depth = c->depth ?: USUAL_DEPTH;
    for (int i = 0; i < c->targets->model.attention_count; i++)
        if (c->targets->model.attention[i].context)
            c->depth = (int)QT_MIN(c->depth, QT_MAX(c->targets->model.attention[i].context / 2, 1));
    if (strchr(bench->model, ','))
        return qt_fail(&c->why_none, "llama-bench takes no path with a comma");
    return bench->preload || qt_fail(&c->why_none, "libqtune-ggml.so was not found");
}

void qt_closing_recall(struct qt_closing *c) {
    struct qt_model_verdicts stored;
    qt_read_verdicts(c->db->db, &c->targets->model, &c->db->harness->machine, &stored);
    const struct qt_model_verdict *last = qt_verdict_on(&stored, c->threads[0]);
    struct qt_planner *planner = qt_harness_planner(c->db->harness, true);
    if (last && !qt_verdict_is_stale(last, qt_planner_races(planner))) {
        c->verdict.lost = last->lost; // its vetoes stand
        c->verdict.failed = last->failed;
        c->has_verdict =
            last->speeds[QT_DEEP_CONTEXT].rounds && last->settings[QT_FLASH_ATTENTION].value;
        if (c->has_verdict)
            c->verdict = *last;
    }
    qt_planner_free(planner);
    free(stored.at);
}

static bool store_vetoes(struct qt_closing *c) {
    bool ok = true;
    for (int i = 0; ok && i < c->targets->all_count; i++) {
        const struct qt_label subject = qt_veto_subject(&c->targets->at[i].shape);
        ok = qt_store_finding(c->db, &(struct qt_db_finding){.kind = QT_VETO,
                                                             subject.text,
                                                             c->verdict.revision,
                                                             .note = c->verdict.model});
    }
    return ok;
}

static bool store_verdict(struct qt_closing *c) {
    const struct qt_label subject =
        qt_verdict_subject(&c->targets->model, &c->db->harness->machine, c->threads[0]);
    struct qt_db_finding finding = qt_verdict_finding(&c->verdict, subject.text);
    const bool ok = qt_store_finding(c->db, &finding);
    c->verdict.measured_at = finding.measured_at;
    return ok;
}

enum qt_outcome qt_closing_measure(struct qt_closing *c) {
    c->verdict.threads = c->threads[0];
    c->verdict.on_other_threads = c->threads[0] != c->db->harness->machine.thread_counts[0].threads;
    if (qt_probe_model(&c->venue, usual_setup(c)))
        compare_ways(c, QT_EMPTY_CONTEXT, 0.35);
    c->has_verdict = c->verdict.speeds[QT_EMPTY_CONTEXT].rounds || c->venue.tuned_fails;
    if (!c->has_verdict) {
        qt_fail(&c->why_none, "%s",
                *c->venue.error.text ? c->venue.error.text : "it needs a larger --budget");
        return c->venue.outcome;
    }
    if (!c->venue.tuned_fails)
        compare_ways(c, QT_DEEP_CONTEXT, 0.4);
    c->verdict.failed |= c->venue.tuned_fails;
    c->verdict.lost |= c->venue.tuned_fails;
    c->verdict.busy = !c->verdict.lost && qt_venue_is_busy(&c->venue);
    // The veto comes first, so that the settings are those for the plan that will run.
    if (c->verdict.lost && !store_vetoes(c))
        return QT_OUTCOME_ERROR;
    if (!c->verdict.busy && !c->venue.tuned_fails) {
        find_threads(c, 0.4);
        find_attention(c, 0.6);
        find_micro_batch(c);
    }
    return c->venue.outcome == QT_OUTCOME_INTERRUPTED || store_verdict(c) ? c->venue.outcome
                                                                          : QT_OUTCOME_ERROR;
}
