// The rule for which candidate wins one n, among those that a tensor's hold allows.
#pragma once

#include "dispatch/plan/neighbours.h"

enum qt_basis {
    QT_BASIS_DEFAULT,
    QT_BASIS_MEASURED, // at this shape and thread count
    QT_BASIS_BORROWED, // from the nearest shape or thread count
    QT_BASIS_FORCED,   // by QTUNE_VARIANT or QTUNE_OFF
};

const char *qt_basis_name(enum qt_basis basis); // "default", "measured", "borrowed" or "forced"

// What runs, and why. Seconds are scaled to the shape in question, at the race's n. They are 0
// where nothing was measured.
struct qt_choice {
    const struct qt_candidate *candidate;
    enum qt_basis basis;
    const struct qt_race *race; // that decided, or NULL
    double seconds;
    const struct qt_candidate *runner_up; // the best other that the hold allows, or NULL
    double runner_up_seconds;
    double noise;        // as a share: a margin below it is a tie, and may be negative
    double host_seconds; // of llama.cpp's own path; 0 also if the race is doubtful
    bool vetoed;         // the race may not move this choice: a whole model lost with it
    bool stale;          // one of these times is from another revision or host

    // Where the host would multiply through BLAS, which rounds no activation, `stand_in` runs in
    // place of the candidate. It is the candidate if that is precise or the user allows less, and
    // NULL for an operation that BLAS never computes.
    const struct qt_candidate *stand_in;
    double stand_in_seconds;
    bool leaves_to_blas; // BLAS is expected to be faster than that
};

struct qt_question {
    const struct qt_races *races;
    struct qt_neighbours neighbours;
    struct qt_shape shape;
    const struct qt_candidate *handoffs[QT_HOLD_COUNT]; // NULL where the operation has none
    int64_t vetoed_until;                               // as from qt_vetoed_until
    int threads;
    enum qt_hold hold;
};

struct qt_choice qt_choose(const struct qt_question *question, int64_t n);

// The parts of that rule by which holds are compared. With `forced`, they take only the variants
// that QTUNE_VARIANT names.

enum { QT_ANY_VARIANTS_HOLD = (1u << QT_HOLD_HOST) - 1 };

bool qt_may_hand_off(const struct qt_question *question, enum qt_hold hold);
bool qt_must_hand_off(const struct qt_question *question, enum qt_hold hold);

// The allowed variant of the question's hold that looks best without a measurement, or NULL.
const struct qt_candidate *qt_likeliest_variant(const struct qt_question *question, bool forced,
                                                int64_t n);
// The choice without measurements; NULL hands off.
const struct qt_candidate *qt_untuned_variant(const struct qt_question *question, bool forced,
                                              bool has_host, int64_t n);

// The nearest race that timed a variant of one of `holds`, at an n from `least_n` to `most_n`.
const struct qt_race *qt_race_for(const struct qt_question *question, bool forced, uint32_t holds,
                                  int64_t n, int64_t least_n, int64_t most_n);
// NULL if the race timed nothing that the hold allows.
const struct qt_time *qt_winner(const struct qt_question *question, const struct qt_race *race,
                                bool forced, int64_t n);
// The time of what runs in a winner's place, if the race's host multiplied through BLAS.
const struct qt_time *qt_time_as_run(const struct qt_question *question, const struct qt_race *race,
                                     const struct qt_time *winner);
const struct qt_time *qt_host_time(const struct qt_question *question, const struct qt_race *race);

// The challenger's time over the incumbent's, as far as the race proves it for this question. It
// is below 1 only for a win that may move a choice.
double qt_proven_ratio(const struct qt_question *question, const struct qt_race *race,
                       const struct qt_time *challenger, const struct qt_time *incumbent);

// What a race's times are multiplied by, to stand for the question's shape.
double qt_scale_from(const struct qt_question *question, const struct qt_race *race);
enum qt_basis qt_basis_of(const struct qt_question *question, const struct qt_race *race);

// The margin below which two times with these standard errors tie.
double qt_noise_between(double error, double other_error);
