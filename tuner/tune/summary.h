// What tuning ends with: the winners, the verdict or an estimate, and the command to run next.
#pragma once

#include "tuner/targets/recorded.h"
#include "tuner/tune/advice.h"
#include "tuner/tune/closing.h"

// Counts of cases.
struct qt_tally {
    int measured, kept, missing;
    int doubtful; // among the first two
};

void qt_print_summary(const struct qt_options *options, const struct qt_closing *closing,
                      const struct qt_advisor *advisor, const struct qt_tally *tally,
                      const struct qt_recording *recording);
