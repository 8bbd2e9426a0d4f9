// A verdict as flags, as lines and as JSON.
#pragma once

#include "dispatch/plan/races.h"
#include "tuner/verdict/verdict.h"

#include <jansson.h>

// A verdict holds for one qtune, one ggml and the settings that choose variants.
void qt_verdict_revision(const struct qt_races *races, char revision[QT_ID_SIZE]);
// Whether one of those has changed since, or anything that the model's plan is made from.
bool qt_verdict_is_stale(const struct qt_model_verdict *verdict, const struct qt_races *races);

const char *qt_setting_flag(enum qt_setting setting); // "-t"
struct qt_label qt_setting_value(const struct qt_model_verdict *verdict, enum qt_setting setting);
// The measured settings that leave the answers alone, each after a space: " -t 8 -fa on".
struct qt_label qt_verdict_flags(const struct qt_model_verdict *verdict);

// Appends pairs of a name and a text to an array.
void qt_add_verdict_facts(json_t *facts, const struct qt_model_verdict *verdict,
                          const struct qt_races *races);
json_t *qt_verdict_json(const struct qt_model_verdict *verdict, const struct qt_races *races);
