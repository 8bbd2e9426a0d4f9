// The runs of a model that embeds or ranks texts, and so gives no tokens.
#pragma once

#include "tuner/validate/workload.h"

#define QT_NEAR_VECTOR 0.05 // as a share of its length: a cosine of 0.999

// A list with the mean of the last layer's outputs for each prompt; NULL on failure.
json_t *qt_embed_prompts(const struct qt_server *server, struct qt_error *error);

// Times one prompt, of `prompt_tokens` or as many as the context holds.
bool qt_time_embedding(const struct qt_server *server, int prompt_tokens, struct qt_speed *speed,
                       struct qt_error *error);

// The largest distance from one of stock's vectors, as a share of its length.
double qt_embedding_drift(const json_t *stock, const json_t *other);

// As qt_tier. `control` may be NULL.
int qt_embedding_tier(const json_t *stock, const json_t *hooked, const json_t *control);
