#include "tuner/tune/contest.h"

#include "tuner/cli/progress.h"
#include "tuner/measure/clock.h"

#include <math.h>

enum { LEAST_PROMPT = 32, LEAST_DEPTH = 256, LEAST_GENERATED = 4, MOST_GENERATED = 128 };
// The depth and the prompt after it, as a ratio; and what attention adds there, roughly.
enum { DEPTH_PER_PROMPT_TOKEN = 8 };
static const double SLOWDOWN_AT_DEPTH = 1.3;
// A run that the deadline ends has hung if it had this many times as long as its rival needed.
static const double PATIENCE = 3;

// llama-bench warms up on the whole prompt and on one token. Older ones fill the depth twice.
static double seconds_of_tokens(const struct qt_llama_times *times,
                                const struct qt_llama_load *load) {
    const double seconds =
        2 * (load->tokens[QT_PROMPTING] + load->depth) * times->seconds[QT_PROMPTING] +
        (load->tokens[QT_GENERATION] + 1) * times->seconds[QT_GENERATION];
    return load->depth ? SLOWDOWN_AT_DEPTH * seconds : seconds;
}

static enum qt_outcome run(struct qt_venue *venue, struct qt_contender *contender,
                           const struct qt_llama_load *load, double deadline,
                           struct qt_llama_times *times) {
    const double now = qt_now();
    qt_progress((now - venue->start) / (venue->deadline - venue->start), venue->deadline - now,
                "the whole model");
    const enum qt_outcome outcome =
        qt_run_llama_bench(&venue->bench, &contender->setup, load, deadline, times, &venue->error);
    contender->outcome = outcome;
    contender->elapsed = qt_now() - now;
    if (outcome == QT_OUTCOME_DONE) {
        venue->runs++;
        venue->busy_runs += times->busy;
    } else if (outcome != QT_OUTCOME_ERROR) {
        venue->outcome = outcome;
    }
    return outcome;
}

bool qt_fails_alone(const struct qt_contender *own, const struct qt_contender *other) {
    return other->elapsed && other->outcome == QT_OUTCOME_DONE &&
           (own->outcome == QT_OUTCOME_ERROR ||
            (own->outcome == QT_OUTCOME_OUT_OF_TIME && own->elapsed > PATIENCE * other->elapsed));
}

// Only the defaults can tell whether the plan is to blame.
static void look_into_failure(struct qt_venue *venue, const struct qt_contender *tuned,
                              const struct qt_llama_load *load) {
    struct qt_contender untuned = {.setup = tuned->setup};
    untuned.setup.way = QT_UNTUNED;
    const double limit = tuned->outcome == QT_OUTCOME_ERROR ? INFINITY : tuned->elapsed / PATIENCE;
    run(venue, &untuned, load, fmin(qt_now() + limit, venue->deadline), &venue->probes[QT_UNTUNED]);
    venue->tuned_fails = qt_fails_alone(tuned, &untuned);
}

bool qt_probe_model(struct qt_venue *venue, struct qt_llama_setup setup) {
    const struct qt_llama_load load = {.tokens = {LEAST_GENERATED, LEAST_PROMPT}};
    // The least contest takes three such runs more.
    const double deadline = qt_now() + (venue->deadline - qt_now()) / 2;
    for (setup.way = QT_STOCK; setup.way <= QT_TUNED; setup.way += QT_TUNED) {
        struct qt_llama_times *probe = &venue->probes[setup.way];
        struct qt_contender contender = {.setup = setup};
        if (run(venue, &contender, &load, deadline, probe) != QT_OUTCOME_DONE) {
            if (setup.way == QT_TUNED && contender.outcome != QT_OUTCOME_INTERRUPTED)
                look_into_failure(venue, &contender, &load);
            return false;
        }
        probe->elapsed = fmax(probe->elapsed - seconds_of_tokens(probe, &load), 0);
    }
    venue->probes[QT_UNTUNED] = venue->probes[QT_TUNED];
    // The first may have read the file from the disk.
    venue->probes[QT_STOCK].elapsed =
        fmin(venue->probes[QT_STOCK].elapsed, venue->probes[QT_TUNED].elapsed);
    return true;
}

double qt_round_seconds(const struct qt_contest *contest) {
    double seconds = 0;
    for (const struct qt_contender *at = contest->at; at < contest->at + contest->count; at++) {
        const struct qt_llama_times *probe = &contest->venue->probes[at->setup.way];
        seconds += at->out ? 0 : probe->elapsed + seconds_of_tokens(probe, &contest->load);
    }
    return seconds;
}

void qt_fit_load(struct qt_contest *contest, int depth, int rounds) {
    const double *seconds = contest->venue->probes[QT_TUNED].seconds;
    for (int prompt = QT_PROMPT_TOKENS;; prompt /= 2, depth /= 2) {
        if (depth)
            prompt = QT_MIN(QT_MAX(depth / DEPTH_PER_PROMPT_TOKEN, LEAST_PROMPT), QT_PROMPT_TOKENS);
        // Generation gets about as much time as the prompt.
        int generated = MOST_GENERATED;
        while (generated > LEAST_GENERATED &&
               generated * seconds[QT_GENERATION] > 1.5 * prompt * seconds[QT_PROMPTING])
            generated /= 2;
        contest->load = (struct qt_llama_load){{generated, prompt}, depth};
        if ((depth ? depth < 2 * LEAST_DEPTH : prompt == LEAST_PROMPT) ||
            qt_now() + rounds * qt_round_seconds(contest) <= contest->until)
            return;
    }
}

bool qt_run_round(struct qt_contest *contest) {
    struct qt_venue *venue = contest->venue;
    const int round = contest->rounds;
    if (venue->outcome != QT_OUTCOME_DONE || round == QT_MAX_ROUNDS ||
        qt_now() + qt_round_seconds(contest) > (round ? contest->until : venue->deadline))
        return false;
    for (int turn = 0; turn < contest->count; turn++) {
        // Back and forth, so that a drift in the machine's speed favours no one.
        struct qt_contender *at = &contest->at[round % 2 ? contest->count - 1 - turn : turn];
        struct qt_llama_times times = {0};
        at->out =
            at->out || run(venue, at, &contest->load, venue->deadline, &times) == QT_OUTCOME_ERROR;
        if (venue->outcome != QT_OUTCOME_DONE)
            return false;
        for (int phase = 0; phase < QT_PHASE_COUNT; phase++)
            at->seconds[round][phase] = times.seconds[phase];
    }
    contest->rounds++;
    for (struct qt_contender *at = contest->at; at < contest->at + contest->count; at++)
        at->rounds += !at->out;
    return true;
}
