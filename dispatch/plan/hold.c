#include "dispatch/plan/hold.h"

#include <math.h>

// The measured n that can stand for generation and for a prompt; those between, for a small batch.
enum { MOST_FOR_GENERATION = 4, LEAST_FOR_PROMPT = 16 };

// One part of the workload: so many times the run of a race.
struct phase {
    const struct qt_race *race;
    double repeats;
};

struct phases {
    struct phase at[3];
    int count;
};

// There are none if one that the workload needs was not measured: the hold that wins generation
// alone may be several times slower on a prompt, and the other way round.
static struct phases find_phases(const struct qt_question *q, bool forced) {
    const enum qt_workload workload = q->races->settings.workload;
    const double share = qt_token_share(&q->shape);
    const double generated = qt_generated_runs(workload, &q->shape);
    const int prompt_n = qt_prompt_n(share);
    const uint32_t any = QT_ANY_VARIANTS_HOLD;
    const struct qt_race *generation = qt_race_for(q, forced, any, 1, 1, MOST_FOR_GENERATION);
    const struct qt_race *prompt =
        qt_race_for(q, forced, any, prompt_n, LEAST_FOR_PROMPT, INT64_MAX);
    const struct qt_race *batch = qt_race_for(q, forced, any, QT_SMALL_BATCH_TOKENS,
                                              MOST_FOR_GENERATION + 1, LEAST_FOR_PROMPT - 1);
    struct phases phases = {0};
    if ((!generation && workload != QT_PROMPT) || (!prompt && workload != QT_GENERATE))
        return phases;
    if (generation)
        phases.at[phases.count++] = (struct phase){generation, generated};
    if (prompt)
        phases.at[phases.count++] = (struct phase){prompt, (double)prompt_n / (double)prompt->n};
    // An expert gets only single tokens out of a small batch. And a small batch that was raced
    // without a host must not rule out a host that was timed in the other phases.
    if (phases.count && batch && share == 1 &&
        (qt_host_time(q, batch) || !qt_host_time(q, phases.at[0].race)))
        phases.at[phases.count++] = (struct phase){batch, generated / (double)batch->n};
    return phases;
}

// The workload's seconds in the question's hold, or 0. With a `rival`, they are only as few as the
// races prove them to be beside that hold, which must have a cost.
static double cost(const struct qt_question *q, const struct phases *phases, bool forced,
                   const struct qt_question *rival) {
    double total = 0;
    for (const struct phase *at = phases->at; at < phases->at + phases->count; at++) {
        const struct qt_time *best =
            qt_time_as_run(q, at->race, qt_winner(q, at->race, forced, at->race->n));
        if (!best || qt_is_of_another_host(best))
            return 0;
        const struct qt_time *other =
            rival ? qt_time_as_run(rival, at->race, qt_winner(rival, at->race, forced, at->race->n))
                  : best;
        const double ratio = other == best ? 1 : qt_proven_ratio(q, at->race, best, other);
        total += other->seconds * ratio * at->repeats * qt_scale_from(q, at->race);
    }
    return total;
}

// The holds that the budget, the host and the variants allow, a bit for each.
static uint32_t possible_holds(struct qt_question q, bool forced, uint32_t fitting) {
    uint32_t holds = !forced && qt_may_hand_off(&q, QT_HOLD_HOST) ? 1u << QT_HOLD_HOST : 0;
    for (q.hold = QT_HOLD_NATIVE; q.hold < QT_HOLD_HOST; q.hold++)
        if (q.hold == QT_HOLD_NATIVE ? !forced || qt_likeliest_variant(&q, true, 1)
                                     : fitting >> q.hold & 1 && qt_likeliest_variant(&q, forced, 1))
            holds |= 1u << q.hold;
    return holds;
}

// The default hold, or else the nearest that is possible.
static enum qt_hold untuned_hold(const struct qt_question *q, uint32_t holds) {
    const enum qt_hold usual =
        q->shape.operation->default_hold(&q->shape, q->races->settings.allowed);
    if (holds >> usual & 1)
        return usual;
    if (holds >> QT_HOLD_PACKED & 1)
        return QT_HOLD_PACKED;
    return holds >> QT_HOLD_NATIVE & 1 ? QT_HOLD_NATIVE : QT_HOLD_EXPANDED;
}

static bool is_on_amx_in_host(const struct qt_question *q) {
    const struct qt_operation *operation = q->shape.operation;
    return q->races->host.uses_amx && operation->ggml_has_amx_for &&
           operation->ggml_has_amx_for(&q->shape);
}

// The hold that stays until a race has beaten it.
static enum qt_hold incumbent_hold(struct qt_question q, uint32_t holds) {
    q.hold = untuned_hold(&q, holds);
    // A tensor that no variant would ever read keeps ggml's repacking. So does one that ggml
    // multiplies with AMX: only a race can tell whether qtune is faster.
    const bool is_read = qt_untuned_variant(&q, false, true, 1) ||
                         qt_untuned_variant(&q, false, true, QT_PROMPT_TOKENS);
    return holds >> QT_HOLD_HOST & 1 && (!is_read || is_on_amx_in_host(&q)) ? QT_HOLD_HOST : q.hold;
}

enum qt_hold qt_incumbent_hold(const struct qt_races *races, const struct qt_shape *shape) {
    if (!qt_has_weights(shape->operation))
        return QT_HOLD_NATIVE;
    struct qt_question q = {.races = races, .shape = *shape};
    for (enum qt_hold hold = 0; hold < QT_HOLD_COUNT; hold++)
        q.handoffs[hold] = qt_handoff_of(shape->operation, hold);
    return incumbent_hold(q, possible_holds(q, false, UINT32_MAX));
}

static double pack_saving(const struct qt_question *q, const struct qt_hold_choice *choice) {
    const double native = choice->seconds[QT_HOLD_NATIVE], host = choice->seconds[QT_HOLD_HOST];
    const double unpacked = native && host ? fmin(native, host) : native + host;
    if (unpacked && choice->seconds[choice->hold])
        return fmax(0, unpacked - choice->seconds[choice->hold]);
    return qt_generated_runs(q->races->settings.workload, &q->shape) *
           q->shape.operation->pack_saving(&q->shape);
}

struct qt_hold_choice qt_choose_hold(const struct qt_question *question, uint32_t fitting) {
    struct qt_question q = *question;
    if (qt_must_hand_off(&q, QT_HOLD_HOST))
        return (struct qt_hold_choice){QT_HOLD_HOST, .basis = QT_BASIS_FORCED};
    if (qt_must_hand_off(&q, QT_HOLD_NATIVE))
        return (struct qt_hold_choice){QT_HOLD_NATIVE, .basis = QT_BASIS_FORCED};
    const uint32_t forced_holds = *q.races->settings.variant ? possible_holds(q, true, fitting) : 0;
    const bool forced = forced_holds != 0;
    const uint32_t holds = forced ? forced_holds : possible_holds(q, false, fitting);

    q.hold = untuned_hold(&q, holds);
    struct qt_hold_choice choice = {incumbent_hold(q, holds), .basis = QT_BASIS_DEFAULT};

    const struct phases phases = find_phases(&q, forced);
    static const enum qt_hold by_memory[] = {QT_HOLD_HOST, QT_HOLD_NATIVE, QT_HOLD_PACKED,
                                             QT_HOLD_EXPANDED};
    struct qt_question usual = q;
    usual.hold = choice.hold;
    double best = cost(&usual, &phases, forced, NULL);
    for (int i = 0; i < phases.count; i++) {
        choice.doubtful |= qt_is_doubtful(phases.at[i].race);
        if (best)
            choice.basis = QT_MAX(choice.basis, qt_basis_of(&q, phases.at[i].race));
    }
    for (size_t i = 0; i < QT_COUNT(by_memory); i++) {
        q.hold = by_memory[i];
        choice.seconds[q.hold] = cost(&q, &phases, forced, NULL);
        if (!best || !choice.seconds[q.hold] || !(holds >> q.hold & 1))
            continue;
        const double seconds = cost(&q, &phases, forced, &usual);
        // The two are equal if all that wins beside the pack reads the file's blocks.
        if (seconds < best || (seconds == best && q.hold == QT_HOLD_NATIVE)) {
            best = seconds;
            choice.hold = q.hold;
        }
    }
    if (forced)
        choice.basis = QT_BASIS_FORCED;
    choice.saving = pack_saving(&q, &choice);
    return choice;
}
