#include "tuner/tune/advice.h"

#include "tuner/cli/output.h"

#include <math.h>
#include <string.h>

// Attention, norms and sampling are taken to be the rest of llama.cpp's time, at a short context.
static const double PRODUCTS_SHARE = 0.9;
// More threads must win by this much, and fewer may lose by it.
static const double THREAD_MARGIN = 1.02;

// Of a prompt, only the last token goes through the output matrix.
static bool is_output(const struct qt_model_group *group) {
    return group->matrices == 1 && group->name &&
           (!strcmp(group->name, "output.weight") || !strcmp(group->name, "token_embd.weight"));
}

static struct qt_plan *plan_for(const struct qt_advisor *advisor,
                                const struct qt_model_group *group, int threads) {
    const struct qt_shape shape = qt_shape_of(group);
    return qt_need(qt_plan_new(advisor->planner, &shape, threads, advisor->pack_bytes));
}

struct qt_outlook qt_outlook_of(const struct qt_advisor *advisor,
                                const struct qt_model_group *group, enum qt_phase phase,
                                int threads, double packed_share) {
    const int n = phase == QT_GENERATION ? qt_generation_batch(advisor->batches)
                                         : qt_prompt_batch(group, advisor->batches);
    struct qt_plan *plan = plan_for(advisor, group, threads);
    const struct qt_choice packed = qt_plan_explain(plan, true, n, threads);
    const struct qt_choice refused = qt_plan_explain(plan, false, n, threads);
    struct qt_outlook outlook = {.name = packed.name, .hold = plan->hold};
    if (packed.seconds && packed.source_threads == threads) {
        const double products = qt_matrices_per_token(group) / (double)packed.source_n;
        const double slowdown = refused.seconds && refused.source_n == packed.source_n
                                    ? refused.seconds / packed.seconds
                                    : 1;
        outlook.seconds =
            products * packed.seconds * (packed_share + (1 - packed_share) * slowdown);
        outlook.host_seconds = products * packed.host_seconds;
    }
    qt_plan_free(plan);
    return outlook;
}

static struct qt_outlook in_model(const struct qt_advisor *advisor,
                                  const struct qt_model_group *group, enum qt_phase phase,
                                  int threads, double packed_share) {
    if (phase == QT_GENERATION || !is_output(group))
        return qt_outlook_of(advisor, group, phase, threads, packed_share);
    struct qt_outlook once = qt_outlook_of(advisor, group, QT_GENERATION, threads, packed_share);
    once.seconds /= qt_prompt_batch(group, advisor->batches);
    once.host_seconds /= qt_prompt_batch(group, advisor->batches);
    return once;
}

// Over the groups that were measured on both; NaN unless those do most of the work.
static double time_ratio(const struct qt_advisor *advisor, enum qt_phase phase, int threads,
                         int other_threads) {
    double seconds = 0, other_seconds = 0, all_other_seconds = 0;
    for (int i = 0; i < advisor->targets->count; i++) {
        const struct qt_model_group *group = &advisor->targets->groups[i];
        const double own = in_model(advisor, group, phase, threads, 1).seconds;
        const double other = in_model(advisor, group, phase, other_threads, 1).seconds;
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

static double pack_bytes(const struct qt_advisor *advisor, int threads) {
    double bytes = 0;
    for (int i = 0; i < advisor->targets->count; i++) {
        const struct qt_model_group *group = &advisor->targets->groups[i];
        struct qt_plan *plan = plan_for(advisor, group, threads);
        bytes += (double)plan->pack_bytes * (double)group->matrices;
        qt_plan_free(plan);
    }
    return bytes;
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

// Amdahl's law, over the groups that were measured beside the host.
static void predict(const struct qt_advisor *advisor, enum qt_phase phase,
                    struct qt_advice *advice) {
    const double packed_share = fmin(1, (double)advisor->pack_bytes / advice->pack_bytes);
    double seconds = 0, host_seconds = 0, bytes = 0;
    for (int i = 0; i < advisor->targets->count; i++) {
        const struct qt_model_group *group = &advisor->targets->groups[i];
        const struct qt_outlook outlook =
            in_model(advisor, group, phase, advice->threads[phase], packed_share);
        if (outlook.host_seconds) {
            seconds += outlook.seconds;
            host_seconds += outlook.host_seconds;
            bytes += (double)group->bytes;
        }
    }
    const double share = PRODUCTS_SHARE * bytes / all_weight_bytes(&advisor->targets->model);
    advice->product_gain[phase] = seconds ? host_seconds / seconds : NAN;
    advice->predicted_gain[phase] = 1 / (1 - share + share / advice->product_gain[phase]);
}

struct qt_advice qt_advise(const struct qt_advisor *advisor) {
    struct qt_advice advice = {
        .threads = {best_threads(advisor, QT_GENERATION), best_threads(advisor, QT_PROMPTING)}};
    advice.pack_bytes = pack_bytes(advisor, advice.threads[QT_GENERATION]);
    predict(advisor, QT_GENERATION, &advice);
    predict(advisor, QT_PROMPTING, &advice);
    return advice;
}
