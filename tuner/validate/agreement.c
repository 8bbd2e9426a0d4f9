#include "tuner/validate/agreement.h"

#include <math.h>

static double logprob_of(const struct qt_step *step, int token, double unlisted) {
    for (int i = 0; i < step->count; i++)
        if (step->tokens[i] == token)
            return step->logprobs[i];
    return unlisted;
}

static double lead_over(const struct qt_step *step, int token) {
    return step->logprobs[0] - logprob_of(step, token, -INFINITY);
}

struct qt_divergence qt_first_divergence(const struct qt_transcript *stock,
                                         const struct qt_transcript *other, int prompt) {
    for (int i = 0; i < QT_STEPS; i++) {
        const struct qt_step *ours = &stock->steps[prompt][i], *theirs = &other->steps[prompt][i];
        if (ours->tokens[0] != theirs->tokens[0])
            return (struct qt_divergence){i, ours->tokens[0], theirs->tokens[0],
                                          lead_over(ours, theirs->tokens[0]),
                                          lead_over(theirs, ours->tokens[0])};
    }
    return (struct qt_divergence){.step = QT_STEPS};
}

// The other run may not list this token. Its log-probability there is then taken to be the lower of
// the two lists' last entries, so that a run with quite different tokens cannot look close.
static double change_of(const struct qt_step *stock, int rank, const struct qt_step *other) {
    const double unlisted =
        fmin(other->logprobs[other->count - 1], stock->logprobs[stock->count - 1]);
    return logprob_of(other, stock->tokens[rank], unlisted) - stock->logprobs[rank];
}

double qt_drift(const struct qt_transcript *stock, const struct qt_transcript *other) {
    double squares = 0;
    int count = 0;
    for (int prompt = 0; prompt < QT_PROMPTS; prompt++)
        for (int i = 0; i < QT_STEPS; i++) {
            const struct qt_step *step = &stock->steps[prompt][i];
            for (int rank = 0; rank < step->count && rank < QT_DRIFT_CANDIDATES; rank++, count++)
                squares += pow(change_of(step, rank, &other->steps[prompt][i]), 2);
        }
    return sqrt(squares / count);
}

int qt_tier(const struct qt_transcript *stock, const struct qt_transcript *hooked,
            const struct qt_transcript *control) {
    bool identical = true, near_ties = true;
    for (int prompt = 0; prompt < QT_PROMPTS; prompt++) {
        const struct qt_divergence first = qt_first_divergence(stock, hooked, prompt);
        identical &= first.step == QT_STEPS;
        near_ties &= first.stock_lead <= QT_NEAR_TIE && first.lead <= QT_NEAR_TIE;
    }
    if (identical || near_ties)
        return identical ? 1 : 2;
    // A control without drift certifies nothing: runs that get here diverge, and so have drift.
    return control && qt_drift(stock, hooked) <= QT_DRIFT_FACTOR * qt_drift(stock, control) ? 3 : 0;
}
