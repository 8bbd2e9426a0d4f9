// What tuning ends with: the winners, the advice, and the command to run next.
#pragma once

#include "tuner/tune/advice.h"
#include "tuner/tune/database.h"

// Counts of cases.
struct qt_tally {
    int measured, kept, missing;
    int doubtful; // among the first two
};

void qt_print_summary(const struct qt_options *options, const struct qt_tuning_db *db,
                      const struct qt_advisor *advisor, const struct qt_tally *tally);
