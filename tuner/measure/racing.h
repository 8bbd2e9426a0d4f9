// Samples candidates in turn until it is clear how they rank. It knows neither what they are nor
// what time it is, but through its caller.
#pragma once

#include <stdbool.h>

enum { QT_MAX_SAMPLES = 21 };

struct qt_sample {
    double seconds; // of one run
    double cost;    // seconds that the sample took, less those lost to other processes
    bool disturbed; // by another process
    int round;      // set by the race, from 1
};

struct qt_entrant {
    // The fastest of each category is wanted, however it fares against other categories.
    int category;
    bool kept;    // its time is wanted to full precision, even if it loses
    bool patient; // it goes on past the allowance, for a quiet time
    bool aside;   // it probes a limit: its best sample counts, and it is compared with no one
    bool absent;  // it has failed, or does not run
    int count;
    struct qt_sample samples[QT_MAX_SAMPLES];
};

enum qt_turn { QT_TURN_TAKEN, QT_TURN_FAILED, QT_TURN_ABORTED };

// A race under way.
struct qt_racing {
    struct qt_entrant *entrants; // they may bring samples along
    int count;
    // Seconds. However few they are, every entrant gets one sample, or two disturbed ones.
    double allowance;
    double (*now)(void *context);
    enum qt_turn (*sample)(void *context, int entrant, struct qt_sample *sample);
    void *context;
};

// False if a turn was aborted.
bool qt_run_race(const struct qt_racing *race);

struct qt_estimate {
    double seconds; // the median
    double spread;  // the median absolute deviation, as a share of it
    int samples;
    bool quiet; // it rests on undisturbed samples alone
};

// All 0 for an absent entrant.
struct qt_estimate qt_estimate_of(const struct qt_racing *race, int index);

// Reorders the values; there is at least one.
double qt_median(double *values, int count);
