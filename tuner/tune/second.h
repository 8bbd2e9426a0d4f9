// The second race, in which a win over the default must be repeated.
#pragma once

#include "tuner/measure/harness.h"

// Races again those of a case's results that could move a choice, beside the defaults that they
// beat, and sets their `second_seconds`. With `all`, every result is checked.
enum qt_outcome qt_race_again(struct qt_harness *harness, const struct qt_races *races,
                              const struct qt_shape *shape, const struct qt_trial *trial,
                              struct qt_results *results, bool all, double allowance);
