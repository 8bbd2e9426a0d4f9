// The workload that choices are made for: one prompt, a number of tokens generated one by one, and
// as many again in small batches, as parallel slots and draft models make them.
#pragma once

#include "variants/operation.h"

enum qt_workload { QT_BALANCED, QT_PROMPT, QT_GENERATE, QT_WORKLOAD_COUNT };

enum { QT_PROMPT_TOKENS = 512, QT_SMALL_BATCH_TOKENS = 8 };

const char *qt_workload_name(enum qt_workload workload);

// The share of all tokens that a run of this shape gets: 1, or less for an expert.
double qt_token_share(const struct qt_shape *shape);

// The n of the prompt, for a run that gets that share of its tokens.
int qt_prompt_n(double token_share);

// How many of the generated tokens a shape runs for.
double qt_generated_runs(enum qt_workload workload, const struct qt_shape *shape);
