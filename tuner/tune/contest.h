// Runs a whole model in several setups, in turns, on as large a load as the time allows.
#pragma once

#include "tuner/tune/llama_bench.h"

enum { QT_MAX_ROUNDS = 8 };

// What the contests of one model share.
struct qt_venue {
    struct qt_llama_bench bench;
    double start, deadline;                     // of the whole tuning
    struct qt_llama_times probes[QT_WAY_COUNT]; // with `elapsed` less the tokens' time
    int runs, busy_runs;
    enum qt_outcome outcome; // only the end of the time, or a signal, ends all contests
    struct qt_error error;   // of the last run that failed
    bool tuned_fails;        // it has crashed or hung on a load that the other two ways ran
};

// Learns how long a run takes, from two short ones. False if either fails.
bool qt_probe_model(struct qt_venue *venue, struct qt_llama_setup setup);

static inline bool qt_venue_is_busy(const struct qt_venue *venue) {
    return venue->busy_runs > QT_BUSY_SHARE * venue->runs;
}

struct qt_contender {
    struct qt_llama_setup setup;
    bool out;                // it has failed, or is no longer of interest
    enum qt_outcome outcome; // of its last run
    double elapsed;          // in that run; 0 before the first
    int rounds;
    double seconds[QT_MAX_ROUNDS][QT_PHASE_COUNT]; // for one token
};

struct qt_contest {
    struct qt_venue *venue;
    struct qt_contender at[QT_MAX_LIST];
    int count, rounds;
    struct qt_llama_load load;
    double until; // no round starts that would end later, except the first
};

// Whether the first one's last run crashed, or hung, where the second one's ended well.
bool qt_fails_alone(const struct qt_contender *own, const struct qt_contender *other);

// Sets the load: a prompt and some generation, after a depth that is halved from `depth`, or with
// an empty context the prompt itself, until about `rounds` fit. The least is 256 and 32 tokens.
void qt_fit_load(struct qt_contest *contest, int depth, int rounds);
double qt_round_seconds(const struct qt_contest *contest); // as the probes foretell them

// False if there is no time or room for another round, or if it was cut short.
bool qt_run_round(struct qt_contest *contest);
