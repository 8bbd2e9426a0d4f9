#include "dispatch/plan/choice.h"

#include <math.h>

#include "kernels/cpu.h"

// A margin below this is a tie however steady the times were.
#define LEAST_NOISE 0.01
// What a choice must gain to keep a tensor in memory twice, as a pack and as the file's blocks.
#define SECOND_COPY_MARGIN 0.05
// Beyond the noise, a win needs this much for each unit of distance between the shapes, for each
// doubling of the threads, and were all of the race's samples disturbed.
#define MARGIN_PER_DISTANCE 0.02
#define MARGIN_PER_DOUBLING 0.03
#define MARGIN_WHEN_ALL_DISTURBED 0.15
// What makes up for a second race in a quiet one that has none, as those of version 1 files.
#define MARGIN_WITHOUT_SECOND 0.25

const char *qt_basis_name(enum qt_basis basis) {
    static const char *const names[] = {"default", "measured", "borrowed", "forced"};
    return names[basis];
}

static bool is_named(const struct qt_question *q, const struct qt_candidate *candidate) {
    return qt_settings_force(&q->races->settings, candidate);
}

bool qt_may_hand_off(const struct qt_question *q, enum qt_hold hold) {
    return q->handoffs[hold] && qt_races_allow(q->races, q->handoffs[hold], &q->shape);
}

bool qt_must_hand_off(const struct qt_question *q, enum qt_hold hold) {
    return qt_may_hand_off(q, hold) &&
           (is_named(q, q->handoffs[hold]) ||
            q->races->settings.off[qt_operation_index(q->shape.operation)]);
}

// A vector variant comes first, then one that is meant for this n, then the most features.
static const struct qt_candidate *likeliest(const struct qt_question *q, bool forced, bool precise,
                                            int64_t n) {
    const struct qt_candidate *best = NULL, *variant;
    int best_score = -1;
    for (int i = 0; (variant = q->shape.operation->candidate_at(i)) && !variant->is_handoff; i++) {
        if (variant->hold != q->hold || (forced && !is_named(q, variant)) ||
            (precise ? !variant->precise : variant->only_for_blas && !forced) ||
            !qt_races_allow(q->races, variant, &q->shape))
            continue;
        const int score = (variant->features != 0) * 128 + qt_is_meant_for(variant, n) * 64 +
                          __builtin_popcount(variant->features);
        if (score > best_score) {
            best = variant;
            best_score = score;
        }
    }
    return best;
}

const struct qt_candidate *qt_likeliest_variant(const struct qt_question *q, bool forced,
                                                int64_t n) {
    return likeliest(q, forced, false, n);
}

static const struct qt_candidate *default_variant(const struct qt_question *q, int64_t n,
                                                  bool has_host) {
    return q->shape.operation->default_variant(&q->shape, q->hold, n, q->races->settings.allowed,
                                               has_host);
}

const struct qt_candidate *qt_untuned_variant(const struct qt_question *q, bool forced,
                                              bool has_host, int64_t n) {
    // A hold that has no default at all does not thereby default to the handoff.
    const struct qt_candidate *variant = default_variant(q, n, false);
    if (variant && has_host && !forced && !default_variant(q, n, true))
        return NULL;
    if (variant && qt_races_allow(q->races, variant, &q->shape) &&
        (!forced || is_named(q, variant)))
        return variant;

    variant = qt_likeliest_variant(q, forced, n);
    if (variant && !variant->features && has_host && !forced)
        return NULL; // ggml's own code beats a portable stand-in
    if (variant || q->hold == QT_HOLD_NATIVE)
        return variant;
    struct qt_question native = *q;
    native.hold = QT_HOLD_NATIVE;
    return qt_untuned_variant(&native, false, has_host, n);
}

// A race that lacks the default's instruction set was run under another QTUNE_ISA, and its winner
// has not met the real competition. One that lacks only AMX still counts: it may be older than
// those variants, and can show that qtune beats the host even without them.
const struct qt_race *qt_race_for(const struct qt_question *q, bool forced, uint32_t holds,
                                  int64_t n, int64_t least_n, int64_t most_n) {
    if (!q->neighbours.count)
        return NULL;
    const struct qt_candidate *usual = qt_untuned_variant(q, forced, false, n);
    const struct qt_race_search search = {n,
                                          q->threads,
                                          least_n,
                                          most_n,
                                          {holds, usual ? usual->features & ~QT_CPU_ON_REQUEST : 0},
                                          forced};
    return qt_nearest_race(&q->neighbours, &search);
}

// The winner changes quickly with n while that is small, and hardly at all once tiles are full. So
// a race speaks for under twice its n, from 32 on for four times its n, and from 128 on for any.
static const struct qt_race *race_speaking_for(const struct qt_question *q, bool forced,
                                               uint32_t holds, int64_t n) {
    const int64_t least = n < 64 ? QT_MIN(n / 2 + 1, 32) : QT_MIN(QT_MAX((n - 1) / 4 + 1, 32), 128);
    const int64_t most = n >= 128 ? INT64_MAX : n >= 32 ? 4 * n : 2 * n - 1;
    return qt_race_for(q, forced, holds, n, least, most);
}

const struct qt_time *qt_host_time(const struct qt_question *q, const struct qt_race *race) {
    const struct qt_time *host = qt_time_of(race, q->handoffs[QT_HOLD_HOST]);
    return host ? host : qt_time_of(race, q->handoffs[QT_HOLD_NATIVE]);
}

// The fastest usable candidate but `except` that reads one of `holds`, a bit for each.
static const struct qt_time *fastest(const struct qt_question *q, const struct qt_race *race,
                                     uint32_t holds, bool forced, const struct qt_time *except) {
    const struct qt_time *best = NULL;
    for (const struct qt_time *at = race->times; at < race->times + race->count; at++)
        if (at->usable && at != except && holds >> at->candidate->hold & 1 &&
            (forced ? !at->candidate->is_handoff && is_named(q, at->candidate)
                    : !at->candidate->only_for_blas) &&
            (!best || at->seconds < best->seconds))
            best = at;
    return best;
}

double qt_noise_between(double error, double other_error) {
    return fmax(LEAST_NOISE, hypot(error, other_error));
}

static bool is_vetoed(const struct qt_question *q, const struct qt_race *race) {
    return race->vetoed || race->measured_at <= q->vetoed_until;
}

static double margin_needed(const struct qt_question *q, const struct qt_race *race,
                            const struct qt_time *a, const struct qt_time *b) {
    return qt_noise_between(a->error, b->error) +
           MARGIN_PER_DISTANCE * qt_distance(&q->shape, &race->shape) +
           MARGIN_PER_DOUBLING * fabs(log2((double)q->threads / race->threads)) +
           MARGIN_WHEN_ALL_DISTURBED * race->disturbed;
}

// The worse of the two races counts. The second has only undisturbed samples, so it is quiet
// evidence even beside a busy first.
double qt_proven_ratio(const struct qt_question *q, const struct qt_race *race,
                       const struct qt_time *challenger, const struct qt_time *incumbent) {
    const double first = challenger->seconds / incumbent->seconds;
    double second = race->busy ? 1 : fmin(1, first * (1 + MARGIN_WITHOUT_SECOND));
    if (challenger->second_seconds && incumbent->second_seconds)
        second = challenger->second_seconds / incumbent->second_seconds;
    if (race->implausible || is_vetoed(q, race) || qt_is_of_another_host(challenger) ||
        qt_is_of_another_host(incumbent))
        second = 1;
    return fmax(first, second) * (1 + margin_needed(q, race, challenger, incumbent));
}

// The time of what runs without measurements; NULL if the race lacks it.
static const struct qt_time *default_time(const struct qt_question *q, const struct qt_race *race,
                                          bool forced, int64_t n) {
    const struct qt_candidate *usual =
        qt_untuned_variant(q, forced, qt_may_hand_off(q, QT_HOLD_NATIVE), n);
    const struct qt_time *time = qt_time_of(race, usual ? usual : q->handoffs[QT_HOLD_NATIVE]);
    return time && time->usable ? time : NULL;
}

// The default stays unless it is proven slower. Beside a pack, what reads the file's blocks must
// also pay for the second copy.
const struct qt_time *qt_winner(const struct qt_question *q, const struct qt_race *race,
                                bool forced, int64_t n) {
    const struct qt_time *best = fastest(q, race, 1u << q->hold, forced, NULL);
    if (!best || q->hold == QT_HOLD_HOST)
        return best;
    const struct qt_time *incumbent = default_time(q, race, forced, n);
    if (incumbent && qt_proven_ratio(q, race, best, incumbent) >= 1)
        best = incumbent;
    if (q->hold == QT_HOLD_NATIVE)
        return best;
    const struct qt_time *original = fastest(q, race, 1u << QT_HOLD_NATIVE, forced, NULL);
    const double price = best->candidate->hold == q->hold ? 1 + SECOND_COPY_MARGIN : 1;
    return original && price * qt_proven_ratio(q, race, original, best) < 1 ? original : best;
}

double qt_scale_from(const struct qt_question *q, const struct qt_race *race) {
    const struct qt_operation *operation = q->shape.operation;
    return operation->multiply_adds(&q->shape, race->n) /
           operation->multiply_adds(&race->shape, race->n);
}

enum qt_basis qt_basis_of(const struct qt_question *q, const struct qt_race *race) {
    return !qt_compare_shapes(&race->shape, &q->shape) && race->threads == q->threads
               ? QT_BASIS_MEASURED
               : QT_BASIS_BORROWED;
}

static struct qt_choice measured_choice(const struct qt_question *q, const struct qt_race *race,
                                        const struct qt_time *best, bool forced) {
    const uint32_t rivals =
        q->hold == QT_HOLD_HOST ? UINT32_MAX : 1u << q->hold | 1u << QT_HOLD_NATIVE;
    const struct qt_time *second = fastest(q, race, rivals, forced, best);
    const struct qt_time *host = qt_host_time(q, race);
    const double scale = qt_scale_from(q, race);
    const bool second_copy =
        second && q->hold != QT_HOLD_HOST && second->candidate->hold != best->candidate->hold;
    return (struct qt_choice){
        .candidate = best->candidate,
        .basis = qt_basis_of(q, race),
        .race = race,
        .seconds = best->seconds * scale,
        .runner_up = second ? second->candidate : NULL,
        .runner_up_seconds = second ? second->seconds * scale : 0,
        .noise =
            second ? margin_needed(q, race, best, second) + second_copy * SECOND_COPY_MARGIN : 0,
        .host_seconds = host && !qt_is_doubtful(race) ? host->seconds * scale : 0,
        .vetoed = is_vetoed(q, race),
        .stale = best->stale || (second && second->stale) || (host && host->stale),
    };
}

static struct qt_choice choose_host(const struct qt_question *q, int64_t n) {
    struct qt_question native = *q;
    native.hold = QT_HOLD_NATIVE;
    const struct qt_race *race = race_speaking_for(&native, false, QT_ANY_VARIANTS_HOLD, n);
    const struct qt_time *host = race ? qt_winner(q, race, false, n) : NULL;
    struct qt_choice choice = {.candidate = q->handoffs[QT_HOLD_HOST]};
    if (host)
        choice = measured_choice(q, race, host, false);
    if (qt_must_hand_off(q, QT_HOLD_HOST))
        choice.basis = QT_BASIS_FORCED;
    return choice;
}

static struct qt_choice choose_candidate(const struct qt_question *q, int64_t n) {
    if (q->hold == QT_HOLD_HOST)
        return choose_host(q, n);
    const struct qt_candidate *handoff = q->handoffs[QT_HOLD_NATIVE];
    if (qt_must_hand_off(q, QT_HOLD_NATIVE))
        return (struct qt_choice){.candidate = handoff, .basis = QT_BASIS_FORCED};

    const bool has_host = qt_may_hand_off(q, QT_HOLD_NATIVE);
    const bool forced = *q->races->settings.variant && qt_likeliest_variant(q, true, 1);
    const struct qt_candidate *usual = qt_untuned_variant(q, forced, has_host, n);
    struct qt_choice choice = {.candidate = usual ? usual : handoff};

    // At small n, the only way to read the file's blocks may be the handoff.
    const uint32_t holds =
        q->hold == QT_HOLD_NATIVE && !forced ? QT_ANY_VARIANTS_HOLD : 1u << q->hold;
    const struct qt_race *race = race_speaking_for(q, forced, holds, n);
    // A default that starts just above a race's n did not run there, but it did in the next race.
    if (race && race->n < n && !default_time(q, race, forced, n))
        race = qt_race_for(q, forced, holds, n, n, 2 * n - 1) ?: race;
    const struct qt_time *best = race ? qt_winner(q, race, forced, n) : NULL;
    // A race that lacks the default, as one without a host may, has not beaten it.
    if (best && (forced || !(usual || has_host) || default_time(q, race, false, n)))
        choice = measured_choice(q, race, best, forced);
    if (forced)
        choice.basis = QT_BASIS_FORCED;
    return choice;
}

static bool needs_stand_in(const struct qt_question *q, const struct qt_candidate *candidate) {
    return q->hold != QT_HOLD_HOST && !candidate->precise && !q->races->settings.int8 &&
           !is_named(q, candidate);
}

// The default is a vector variant, or else BLAS, and it stays unless it is proven slower.
static bool blas_wins(const struct qt_question *q, const struct qt_race *race,
                      const struct qt_time *blas, const struct qt_time *stand_in) {
    return stand_in->candidate->features ? qt_proven_ratio(q, race, blas, stand_in) < 1
                                         : qt_proven_ratio(q, race, stand_in, blas) >= 1;
}

// Only a race in which the host used BLAS has the times of variants that are only for that.
const struct qt_time *qt_time_as_run(const struct qt_question *q, const struct qt_race *race,
                                     const struct qt_time *winner) {
    if (!winner || race->n < QT_LEAST_BLAS_BATCH || !needs_stand_in(q, winner->candidate))
        return winner;
    const struct qt_time *stand_in = qt_time_of(race, likeliest(q, false, true, race->n));
    const struct qt_time *blas = qt_host_time(q, race);
    if (!stand_in || !stand_in->candidate->only_for_blas)
        return winner;
    return blas && blas_wins(q, race, blas, stand_in) ? blas : stand_in;
}

// The race's time of handoff/host is that of BLAS wherever this matters. For a weight that ggml
// repacks, it never calls BLAS.
static void choose_stand_in(const struct qt_question *q, int64_t n, struct qt_choice *choice) {
    const bool forced = choice->basis == QT_BASIS_FORCED;
    const struct qt_candidate *stand_in = choice->candidate;
    if (!forced && needs_stand_in(q, stand_in))
        stand_in = likeliest(q, false, true, n) ?: qt_handoff_of(q->shape.operation, QT_HOLD_HOST);
    const struct qt_time *time = choice->race ? qt_time_of(choice->race, stand_in) : NULL;
    choice->stand_in = stand_in;
    choice->stand_in_seconds = time ? time->seconds * qt_scale_from(q, choice->race) : 0;
    if (stand_in->hold == QT_HOLD_HOST)
        choice->leaves_to_blas = true;
    else if (time && choice->host_seconds)
        choice->leaves_to_blas =
            !forced && blas_wins(q, choice->race, qt_host_time(q, choice->race), time);
    else // BLAS beats ggml's own code, and portable C
        choice->leaves_to_blas = !forced && !stand_in->features;
}

struct qt_choice qt_choose(const struct qt_question *q, int64_t n) {
    struct qt_choice choice = choose_candidate(q, n);
    if (choice.candidate && qt_blas_takes(&q->shape))
        choose_stand_in(q, n, &choice);
    return choice;
}
