// How well two runs of a model agree, in three tiers.
#pragma once

#include <stdbool.h>

enum { QT_PROMPTS = 3, QT_STEPS = 24, QT_CANDIDATES = 32, QT_DRIFT_CANDIDATES = 8 };

#define QT_NEAR_TIE 0.10    // in log-probability
#define QT_DRIFT_FACTOR 2.0 // over the control's drift

// The likeliest next tokens, the greedy one first.
struct qt_step {
    int count; // at least 1
    int tokens[QT_CANDIDATES];
    double logprobs[QT_CANDIDATES];
};

// The steps of one run. Every run is fed the stock run's greedy tokens. Up to its first divergence
// those are its own greedy tokens too, and after it the steps can still be compared.
struct qt_transcript {
    struct qt_step steps[QT_PROMPTS][QT_STEPS];
};

struct qt_divergence {
    int step; // of the first greedy token that differs; QT_STEPS if none does
    int stock_token, token;
    // How far each run puts its own token ahead of the other's; INFINITY if that is not listed.
    double stock_lead, lead;
};

struct qt_divergence qt_first_divergence(const struct qt_transcript *stock,
                                         const struct qt_transcript *other, int prompt);

// The root mean square, over all steps, of the change in log-probability of the stock run's
// QT_DRIFT_CANDIDATES likeliest tokens.
double qt_drift(const struct qt_transcript *stock, const struct qt_transcript *other);

// Returns the first tier that is met, or 0. `control` may be NULL, which rules out tier 3.
int qt_tier(const struct qt_transcript *stock, const struct qt_transcript *hooked,
            const struct qt_transcript *control);
