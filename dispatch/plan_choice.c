#include "dispatch/plan_choice.h"

#include <math.h>

// A margin below this is a tie however steady the times were.
#define LEAST_NOISE 0.01
// What a choice must gain to keep a tensor in memory twice, as a pack and as the file's blocks.
#define SECOND_COPY_MARGIN 0.05
// However unsteady the times were, a hold gives up no more speed than this to save memory.
#define MOST_FOR_MEMORY 0.05
// An unmeasured pack is taken to save this much per generated token and byte of the original.
// Only the order of rewards matters, and grid formats lose their table lookups.
#define GUESSED_SAVING 1e-11
#define GUESSED_GRID_SAVING 5e-11

// A workload is one prompt, so many tokens generated one by one, and as many in small batches, as
// parallel slots and drafts do. A token meets one expert in 16.
enum { PROMPT_TOKENS = 512, SMALL_BATCH = 8, EXPERT_SHARE = 16, MOST_PHASES = 3 };
static const int generated_tokens[QT_WORKLOAD_COUNT] = {
    [QT_PROMPT] = 8, [QT_BALANCED] = 128, [QT_GENERATE] = 2048};

// The measured n that can stand for generation and for a prompt; those between, for a small batch.
enum { MOST_FOR_GENERATION = 4, LEAST_FOR_PROMPT = 16 };

static bool allows_handoff(const struct qt_question *q, int handoff) {
    return qt_planner_allows_handoff(q->planner, handoff, q->shape.format);
}

// The allowed variant of a layout that looks best without a measurement: one that is meant for
// this n, then the one with the most features, then the first.
static const struct qt_matmul_variant *likeliest(const struct qt_question *q, bool forced, int64_t n) {
    const struct qt_matmul_variant *best = NULL;
    int best_score = -1;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *variant = qt_matmul_variant_at(i);
        if ((enum qt_hold)variant->layout != q->hold ||
            (forced && !qt_planner_forces(q->planner, variant->name)) ||
            !qt_planner_allows(q->planner, variant, q->shape.format))
            continue;
        const bool meant =
            n >= variant->min_columns && (!variant->max_columns || n <= variant->max_columns);
        const int score =
            (variant->features != 0) * 128 + meant * 64 + __builtin_popcount(variant->features);
        if (score > best_score) {
            best = variant;
            best_score = score;
        }
    }
    return best;
}

// Whether QTUNE_VARIANT names a variant that the hold can use.
static bool is_forced(const struct qt_question *q) {
    return *q->planner->settings.variant && likeliest(q, true, 1);
}

// The choice without measurements; NULL hands off.
static const struct qt_matmul_variant *untuned(const struct qt_question *q, bool forced, bool has_host,
                                        int64_t n) {
    const enum qt_format_id format = q->shape.format;
    const enum qt_layout layout = (enum qt_layout)q->hold;
    const uint32_t allowed = q->planner->settings.allowed;
    // A layout with no default at all is not one that defaults to the handoff.
    const struct qt_matmul_variant *variant = qt_matmul_default_variant(format, layout, n, allowed, false);
    if (variant && has_host && !forced && !qt_matmul_default_variant(format, layout, n, allowed, true))
        return NULL;
    if (variant && qt_planner_allows(q->planner, variant, format) &&
        (!forced || qt_planner_forces(q->planner, variant->name)))
        return variant;

    variant = likeliest(q, forced, n);
    if (variant && !variant->features && has_host && !forced)
        return NULL; // ggml's own code beats a portable stand-in
    if (variant || q->hold == QT_HOLD_NATIVE)
        return variant;
    struct qt_question native = *q;
    native.hold = QT_HOLD_NATIVE;
    return untuned(&native, false, has_host, n);
}

// The winner changes quickly with n while it is small, and hardly at all once tiles are full.
static bool speaks_for(int64_t measured, int64_t n) {
    const int64_t low = QT_MIN(measured, n), high = QT_MAX(measured, n);
    return low >= 128 || (low >= 32 ? high <= 4 * low : high < 2 * low);
}

static float distance(const struct qt_place *a, const struct qt_place *b) {
    return 2 * fabsf(a->n - b->n) + 1.5f * fabsf(a->threads - b->threads) +
           0.5f * fabsf(a->k - b->k) + 0.25f * fabsf(a->m - b->m) + (a->experts != b->experts);
}

struct search {
    int64_t n;
    int64_t least_n, most_n; // that will do; both 0: any that speaks for n
    uint32_t layouts;        // of which the cell must have one
    bool forced;
};

// A cell that lacks the default's instruction set was tuned under another QTUNE_ISA, and its
// winner has not met the real competition.
static const struct qt_cell *nearest_cell(const struct qt_question *q, struct search search) {
    const int count = q->planner->formats[q->shape.format].count;
    if (!count)
        return NULL;
    const struct qt_matmul_variant *usual = untuned(q, search.forced, false, search.n);
    const uint32_t features = usual ? usual->features : 0;
    const struct qt_place place = qt_place_of(&q->shape, search.n, q->threads);
    const struct qt_cell *best = NULL;
    float best_distance = INFINITY;
    for (int i = 0; i < count; i++) {
        const struct qt_cell *cell = &q->planner->formats[q->shape.format].cells[i];
        const struct qt_coverage *has = search.forced ? &cell->forced : &cell->all;
        const int64_t n = cell->timings->n;
        if (!(has->layouts & search.layouts) || features & ~has->features ||
            !(search.most_n ? n >= search.least_n && n <= search.most_n : speaks_for(n, search.n)))
            continue;
        const float away = distance(&place, &cell->place);
        if (away < best_distance) {
            best = cell;
            best_distance = away;
        }
    }
    return best;
}

static const struct qt_timing *timing_named(const struct qt_cell *cell, const char *name) {
    for (int i = 0; i < cell->count; i++)
        if (!cell->timings[i].failed && !strcmp(cell->timings[i].name, name))
            return &cell->timings[i];
    return NULL;
}

// llama.cpp's own path.
static const struct qt_timing *host_timing(const struct qt_cell *cell) {
    const struct qt_timing *host = timing_named(cell, QT_HANDOFF_HOST);
    return host ? host : timing_named(cell, QT_HANDOFF_VECDOT);
}

// What a candidate reads.
static enum qt_hold hold_of(const struct qt_timing *timing) {
    if (timing->variant)
        return (enum qt_hold)timing->variant->layout;
    return strcmp(timing->name, QT_HANDOFF_HOST) ? QT_HOLD_NATIVE : QT_HOLD_HOST;
}

// The fastest usable candidate but `except` that reads one of `holds`, a bit for each.
static const struct qt_timing *fastest(const struct qt_question *q, const struct qt_cell *cell,
                                       uint32_t holds, bool forced,
                                       const struct qt_timing *except) {
    const struct qt_timing *best = NULL;
    for (const struct qt_timing *at = cell->timings; at < cell->timings + cell->count; at++)
        if (at->usable && at != except && holds >> hold_of(at) & 1 &&
            (!forced || (at->variant && qt_planner_forces(q->planner, at->name))) &&
            (!best || at->seconds < best->seconds))
            best = at;
    return best;
}

static double noise_between(double error, double other_error) {
    return fmax(LEAST_NOISE, hypot(error, other_error));
}

static double margin_needed(const struct qt_question *q, const struct qt_timing *a,
                            const struct qt_timing *b) {
    const bool second_copy = q->hold != QT_HOLD_HOST && hold_of(a) != hold_of(b);
    return fmax(noise_between(a->error, b->error), second_copy ? SECOND_COPY_MARGIN : 0);
}

static bool beats(const struct qt_question *q, const struct qt_timing *challenger,
                  const struct qt_timing *holder) {
    return challenger->seconds * (1 + margin_needed(q, challenger, holder)) < holder->seconds;
}

// The default stays unless it is beaten by more than the noise. Beside a pack, what reads the
// file's blocks must beat the pack's best. NULL if the hold was not measured.
static const struct qt_timing *winner(const struct qt_question *q, const struct qt_cell *cell,
                                      bool forced, int64_t n) {
    const struct qt_timing *best = fastest(q, cell, 1u << q->hold, forced, NULL);
    if (!best || q->hold == QT_HOLD_HOST)
        return best;
    const struct qt_matmul_variant *usual = untuned(q, forced, allows_handoff(q, QT_VECDOT_CANDIDATE), n);
    const struct qt_timing *holder = timing_named(cell, usual ? usual->name : QT_HANDOFF_VECDOT);
    if (holder && holder->usable && hold_of(holder) == q->hold && !beats(q, best, holder))
        best = holder;
    if (q->hold == QT_HOLD_NATIVE)
        return best;
    const struct qt_timing *original = fastest(q, cell, 1u << QT_HOLD_NATIVE, forced, NULL);
    return original && beats(q, original, best) ? original : best;
}

static double scale_from(const struct qt_cell *cell, const struct qt_shape *shape) {
    const struct qt_shape *source = &cell->timings->shape;
    return (double)shape->m / source->m * ((double)shape->k / source->k);
}

static enum qt_basis basis_of(const struct qt_question *q, const struct qt_cell *cell) {
    const struct qt_timing *at = cell->timings;
    return at->shape.m == q->shape.m && at->shape.k == q->shape.k &&
                   at->shape.experts == q->shape.experts && at->threads == q->threads
               ? QT_BASIS_MEASURED
               : QT_BASIS_BORROWED;
}

static struct qt_choice measured_choice(const struct qt_question *q, const struct qt_cell *cell,
                                        const struct qt_timing *best, bool forced) {
    const uint32_t rivals = q->hold == QT_HOLD_HOST ? UINT32_MAX : 1u << q->hold | 1u << QT_NATIVE;
    const struct qt_timing *second = fastest(q, cell, rivals, forced, best);
    const struct qt_timing *host = host_timing(cell);
    const double scale = scale_from(cell, &q->shape);
    return (struct qt_choice){
        .variant = best->variant,
        .name = best->name,
        .basis = basis_of(q, cell),
        .seconds = best->seconds * scale,
        .runner_up = second ? second->name : NULL,
        .runner_up_seconds = second ? second->seconds * scale : 0,
        .noise = second ? margin_needed(q, best, second) : 0,
        .host_seconds = host ? host->seconds * scale : 0,
        .stale = best->stale || (second && second->stale) || (host && host->stale),
        .source = best->shape,
        .source_n = best->n,
        .source_threads = best->threads,
    };
}

enum { ANY_LAYOUT = (1u << QT_LAYOUT_COUNT) - 1 };

static struct qt_choice choose_host(const struct qt_question *q, int64_t n) {
    struct qt_question native = *q;
    native.hold = QT_HOLD_NATIVE;
    const struct qt_cell *cell = nearest_cell(&native, (struct search){n, .layouts = ANY_LAYOUT});
    const struct qt_timing *host = cell ? winner(q, cell, false, n) : NULL;
    struct qt_choice choice = {.name = QT_HANDOFF_HOST};
    if (host)
        choice = measured_choice(q, cell, host, false);
    if (qt_planner_forces(q->planner, QT_HANDOFF_HOST))
        choice.basis = QT_BASIS_FORCED;
    return choice;
}

struct qt_choice qt_choose(const struct qt_question *q, int64_t n) {
    if (q->hold == QT_HOLD_HOST)
        return choose_host(q, n);
    const bool has_host = allows_handoff(q, QT_VECDOT_CANDIDATE);
    if (has_host && qt_planner_forces(q->planner, QT_HANDOFF_VECDOT))
        return (struct qt_choice){.name = QT_HANDOFF_VECDOT, .basis = QT_BASIS_FORCED};

    const bool forced = is_forced(q);
    const struct qt_matmul_variant *usual = untuned(q, forced, has_host, n);
    struct qt_choice choice = {.variant = usual, .name = usual ? usual->name : QT_HANDOFF_VECDOT};

    // At small n, the only way to read the file's blocks may be the handoff.
    const uint32_t layouts = q->hold == QT_HOLD_NATIVE && !forced ? ANY_LAYOUT : 1u << q->hold;
    const struct qt_cell *cell =
        nearest_cell(q, (struct search){n, .layouts = layouts, .forced = forced});
    const struct qt_timing *best = cell ? winner(q, cell, forced, n) : NULL;
    // Rows tuned without a host have not beaten a handoff that is the default.
    if (best && (usual || !has_host || timing_named(cell, QT_HANDOFF_VECDOT)))
        choice = measured_choice(q, cell, best, forced);
    if (forced)
        choice.basis = QT_BASIS_FORCED;
    return choice;
}

static double generated_products(const struct qt_planner *planner, const struct qt_shape *shape) {
    return (double)generated_tokens[planner->settings.workload] /
           (shape->experts ? EXPERT_SHARE : 1);
}

// One part of the workload: so many times the product of a cell.
struct phase {
    const struct qt_cell *cell;
    double repeats;
};

// Returns the number of phases, or 0 if one that the workload needs was not measured. That hold
// which wins generation alone may be several times slower on a prompt, and the other way round.
static int find_phases(const struct qt_question *q, bool forced, struct phase phases[MOST_PHASES]) {
    const enum qt_workload workload = q->planner->settings.workload;
    const int64_t prompt_n = PROMPT_TOKENS / (q->shape.experts ? EXPERT_SHARE : 1);
    const struct qt_cell *generation =
        nearest_cell(q, (struct search){1, 1, MOST_FOR_GENERATION, ANY_LAYOUT, forced});
    const struct qt_cell *prompt =
        nearest_cell(q, (struct search){prompt_n, LEAST_FOR_PROMPT, INT64_MAX, ANY_LAYOUT, forced});
    if ((!generation && workload != QT_PROMPT) || (!prompt && workload != QT_GENERATE))
        return 0;
    const double generated = generated_products(q->planner, &q->shape);
    int count = 0;
    if (generation)
        phases[count++] = (struct phase){generation, generated};
    if (prompt)
        phases[count++] = (struct phase){prompt, (double)prompt_n / prompt->timings->n};
    const struct qt_cell *batch =
        nearest_cell(q, (struct search){SMALL_BATCH, MOST_FOR_GENERATION + 1, LEAST_FOR_PROMPT - 1,
                                        ANY_LAYOUT, forced});
    // A small batch gives an expert one column. A cell tuned without a host must not rule it out.
    if (count && batch && !q->shape.experts && (host_timing(batch) || !host_timing(phases[0].cell)))
        phases[count++] = (struct phase){batch, generated / batch->timings->n};
    return count;
}

// The workload's seconds in the question's hold, or 0, and their standard error as a share.
static double cost(const struct qt_question *q, const struct phase *phases, int count, bool forced,
                   double *error) {
    double total = 0, deviation = 0;
    for (int i = 0; i < count; i++) {
        const struct qt_cell *cell = phases[i].cell;
        const struct qt_timing *best = winner(q, cell, forced, cell->timings->n);
        if (!best)
            return 0;
        const double seconds = best->seconds * phases[i].repeats * scale_from(cell, &q->shape);
        total += seconds;
        deviation = hypot(deviation, seconds * best->error);
    }
    *error = count ? deviation / total : 0;
    return total;
}

// The holds that the budget, the host and the variants allow, a bit for each.
static uint32_t possible_holds(struct qt_question q, bool forced, size_t max_pack_bytes) {
    uint32_t holds = !forced && allows_handoff(&q, QT_HOST_CANDIDATE) ? 1u << QT_HOLD_HOST : 0;
    for (q.hold = QT_HOLD_NATIVE; q.hold < QT_HOLD_HOST; q.hold++) {
        const bool fits =
            q.hold == QT_HOLD_NATIVE || qt_matrix_bytes(q.shape.format, (enum qt_layout)q.hold,
                                                        q.shape.m, q.shape.k) <= max_pack_bytes;
        if (fits && (likeliest(&q, forced, 1) || (q.hold == QT_HOLD_NATIVE && !forced)))
            holds |= 1u << q.hold;
    }
    return holds;
}

// The default layout, or else the nearest that is possible.
static enum qt_hold untuned_layout(const struct qt_question *q, uint32_t holds) {
    const enum qt_hold usual =
        (enum qt_hold)qt_matmul_default_layout(q->shape.format, q->planner->settings.allowed);
    if (holds >> usual & 1)
        return usual;
    if (holds >> QT_HOLD_PACKED & 1)
        return QT_HOLD_PACKED;
    return holds >> QT_HOLD_NATIVE & 1 ? QT_HOLD_NATIVE : QT_HOLD_EXPANDED;
}

static bool choose_forced_handoff(const struct qt_question *q, struct qt_plan *plan) {
    if (qt_planner_forces(q->planner, QT_HANDOFF_HOST) && allows_handoff(q, QT_HOST_CANDIDATE))
        plan->hold = QT_HOLD_HOST;
    else if (qt_planner_forces(q->planner, QT_HANDOFF_VECDOT) &&
             allows_handoff(q, QT_VECDOT_CANDIDATE))
        plan->hold = QT_HOLD_NATIVE;
    else
        return false;
    plan->basis = QT_BASIS_FORCED;
    return true;
}

void qt_choose_hold(const struct qt_question *question, size_t max_pack_bytes,
                    struct qt_plan *plan) {
    struct qt_question q = *question;
    if (choose_forced_handoff(&q, plan))
        return;
    const uint32_t forced_holds = possible_holds(q, true, max_pack_bytes);
    const bool forced = forced_holds != 0;
    const uint32_t holds = forced ? forced_holds : possible_holds(q, false, max_pack_bytes);

    plan->hold = q.hold = untuned_layout(&q, holds);
    plan->basis = QT_BASIS_DEFAULT;
    // A tensor that qtune would never multiply keeps ggml's repacking.
    if (holds >> QT_HOLD_HOST & 1 && !untuned(&q, false, true, 1) &&
        !untuned(&q, false, true, PROMPT_TOKENS))
        plan->hold = QT_HOLD_HOST;

    struct phase phases[MOST_PHASES] = {0};
    const int count = find_phases(&q, forced, phases);
    static const enum qt_hold by_memory[] = {QT_HOLD_HOST, QT_HOLD_NATIVE, QT_HOLD_PACKED,
                                             QT_HOLD_EXPANDED};
    double best = INFINITY, best_error = 0;
    for (size_t i = 0; i < QT_COUNT(by_memory); i++) {
        q.hold = by_memory[i];
        double error = 0;
        const double seconds = plan->seconds[q.hold] = cost(&q, phases, count, forced, &error);
        if (count && seconds && holds >> q.hold & 1 &&
            seconds * (1 + fmin(noise_between(error, best_error), MOST_FOR_MEMORY)) < best) {
            best = seconds;
            best_error = error;
            plan->hold = q.hold;
            for (int phase = 0; phase < count; phase++)
                plan->basis = QT_MAX(plan->basis, basis_of(&q, phases[phase].cell));
        }
    }
    if (forced)
        plan->basis = QT_BASIS_FORCED;
}

double qt_pack_saving(const struct qt_planner *planner, const struct qt_plan *plan) {
    const double native = plan->seconds[QT_HOLD_NATIVE], host = plan->seconds[QT_HOLD_HOST];
    const double unpacked = native && host ? fmin(native, host) : native + host;
    if (unpacked && plan->seconds[plan->hold])
        return fmax(0, unpacked - plan->seconds[plan->hold]);
    const struct qt_shape *shape = &plan->shape;
    return generated_products(planner, shape) * shape->m * qt_row_bytes(shape->format, shape->k) *
           (qt_formats[shape->format].grid ? GUESSED_GRID_SAVING : GUESSED_SAVING);
}
