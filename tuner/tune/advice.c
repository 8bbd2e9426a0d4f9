#include "tuner/tune/advice.h"

#include <math.h>

// Attention, norms and sampling are taken to be the rest of llama.cpp's time, at a short context.
static const double PRODUCTS_SHARE = 0.9;
// More threads must win by this much, and fewer may lose by it.
static const double THREAD_MARGIN = 1.02;

// Of all the target's tensors in the model.
static double share_of(const struct qt_planned *planned) {
    const struct qt_model_group *weights = planned->target->weights;
    return weights ? (double)planned->slices / (double)weights->matrices : 1;
}

struct qt_outlook qt_outlook_of(const struct qt_advisor *advisor, const struct qt_planned *planned,
                                enum qt_phase phase, int threads) {
    const int n = phase == QT_GENERATION ? qt_generation_batch(advisor->batches)
                                         : qt_prompt_batch(planned->target, advisor->batches);
    const struct qt_choice packed = qt_plan_explain(planned->plan, true, n, threads, NULL);
    const struct qt_choice refused = qt_plan_explain(planned->plan, false, n, threads, NULL);
    struct qt_outlook outlook = {.name = packed.candidate->name, .hold = planned->plan->hold};
    if (!packed.race || packed.race->threads != threads)
        return outlook;
    const double runs =
        planned->target->runs_per_token * share_of(planned) / (double)packed.race->n;
    const double unpacked =
        refused.race && refused.race->n == packed.race->n ? refused.seconds : packed.seconds;
    const double packed_share = (double)planned->packed_slices / (double)planned->slices;
    outlook.seconds = runs * (packed_share * packed.seconds + (1 - packed_share) * unpacked);
    outlook.doubtful = qt_is_doubtful(packed.race);
    outlook.host_seconds = runs * packed.host_seconds;
    return outlook;
}

// The advice is for a short context, where only the operations with weights count.
static struct qt_outlook in_model(const struct qt_advisor *advisor,
                                  const struct qt_planned *planned, enum qt_phase phase,
                                  int threads) {
    const struct qt_target *target = planned->target;
    if (!qt_has_weights(target->shape.operation))
        return (struct qt_outlook){0};
    if (phase == QT_GENERATION || !target->last_token_only)
        return qt_outlook_of(advisor, planned, phase, threads);
    struct qt_outlook once = qt_outlook_of(advisor, planned, QT_GENERATION, threads);
    once.seconds /= qt_prompt_batch(target, advisor->batches);
    once.host_seconds /= qt_prompt_batch(target, advisor->batches);
    return once;
}

// Over the targets that were measured on both; NaN unless those do most of the work.
static double time_ratio(const struct qt_advisor *advisor, enum qt_phase phase, int threads,
                         int other_threads) {
    double seconds = 0, other_seconds = 0, all_other_seconds = 0;
    for (int i = 0; i < advisor->plans.count; i++) {
        const struct qt_outlook a = in_model(advisor, &advisor->plans.at[i], phase, threads);
        const struct qt_outlook b = in_model(advisor, &advisor->plans.at[i], phase, other_threads);
        const double own = a.doubtful || b.doubtful ? 0 : a.seconds, other = b.seconds;
        all_other_seconds += other;
        seconds += other ? own : 0;
        other_seconds += own ? other : 0;
    }
    return other_seconds > all_other_seconds / 2 ? seconds / other_seconds : NAN;
}

static int best_threads(const struct qt_advisor *advisor, enum qt_phase phase) {
    int best = advisor->threads[0];
    for (int i = 1; i < advisor->thread_count; i++) {
        const int threads = advisor->threads[i];
        if (time_ratio(advisor, phase, threads, best) <
            (threads < best ? THREAD_MARGIN : 1 / THREAD_MARGIN))
            best = threads;
    }
    return best;
}

// Of the weights that the model multiplies, qtune's or not.
static double all_weight_bytes(const struct qt_model *model) {
    double bytes = 0;
    for (int i = 0; i < model->group_count; i++)
        bytes += (double)model->groups[i].bytes;
    for (int i = 0; i < model->left_count; i++)
        if (model->left[i].reason != QT_LEFT_NOT_MULTIPLIED)
            bytes += (double)model->left[i].bytes;
    return bytes;
}

// Amdahl's law, over the targets that were measured beside the host.
static void predict(const struct qt_advisor *advisor, enum qt_phase phase,
                    struct qt_advice *advice) {
    double seconds = 0, host_seconds = 0, bytes = 0;
    for (int i = 0; i < advisor->plans.count; i++) {
        const struct qt_planned *planned = &advisor->plans.at[i];
        const struct qt_outlook outlook = in_model(advisor, planned, phase, advice->threads[phase]);
        const struct qt_model_group *weights = planned->target->weights;
        if (outlook.host_seconds) {
            seconds += outlook.seconds;
            host_seconds += outlook.host_seconds;
            bytes += weights ? (double)weights->bytes * share_of(planned) : 0;
        }
    }
    const double share = PRODUCTS_SHARE * bytes / all_weight_bytes(&advisor->targets->model);
    advice->product_gain[phase] = seconds ? host_seconds / seconds : NAN;
    advice->predicted_gain[phase] = 1 / (1 - share + share / advice->product_gain[phase]);
}

struct qt_advice qt_advise(const struct qt_advisor *advisor) {
    struct qt_advice advice = {
        .threads = {best_threads(advisor, QT_GENERATION), best_threads(advisor, QT_PROMPTING)}};
    predict(advisor, QT_GENERATION, &advice);
    predict(advisor, QT_PROMPTING, &advice);
    return advice;
}
