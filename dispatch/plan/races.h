// This machine's races, as loaded from a database: one for each case, and the failures of all.
#pragma once

#include "db/db.h"
#include "db/id.h"
#include "dispatch/plan/parameters.h"
#include "dispatch/plan/settings.h"

// The ggml that runs can be handed to.
struct qt_plan_host {
    bool present;
    bool uses_amx;       // it was built with AMX, and Linux has granted that
    char id[QT_ID_SIZE]; // "" if unknown: the times of any host then count as fresh
    bool lacks[QT_MAX_OPERATIONS][QT_MAX_FORMATS];
};

struct qt_time {
    const struct qt_candidate *candidate;
    double seconds;
    double second_seconds; // in the second race; 0 if it has no undisturbed time there
    double error;          // the standard error of `seconds`, as a share
    bool stale;            // it was taken on other code, or in another ggml
    bool failed;
    bool usable; // the settings and the host allow it, and it has not failed for this format
};

// Builds of ggml differ severalfold in speed, so such a time says nothing about this host.
static inline bool qt_is_of_another_host(const struct qt_time *time) {
    return time->stale && time->candidate->is_handoff;
}

// What the usable variants of a race have between them.
struct qt_coverage {
    uint32_t holds; // a bit for each
    uint32_t features;
};

// The candidates that were timed side by side in one case: a shape, a thread count and an n.
struct qt_race {
    struct qt_shape shape;
    int threads;
    int64_t n;
    int64_t measured_at;
    double disturbed; // the share of its samples
    bool busy;        // that share is over QT_BUSY_SHARE
    bool implausible; // one of its times contradicts the second race, or the races at other n
    bool vetoed;      // a whole model ran slower with it than with the defaults
    struct qt_time *times;
    int count;
    struct qt_coverage all, forced; // the second of those that QTUNE_VARIANT names
};

// Such a race is marked wherever it is shown, gives no gain to quote, and is run again.
static inline bool qt_is_doubtful(const struct qt_race *race) {
    return race->busy || race->implausible;
}

// A handoff that takes this many times as long as a variant is believed only if it does so twice.
enum { QT_MOST_LIKELY_GAIN = 50 };

// The standard error of a time, as a share.
double qt_standard_error(double spread, int samples);

// The races of a shape up to some time, which a whole model has lost with.
struct qt_veto {
    struct qt_label subject;
    int64_t until;
};

#define QT_VETO "veto" // the kind of its finding
struct qt_label qt_veto_subject(const struct qt_shape *shape);

// A candidate that is barred from a whole format.
struct qt_failure {
    const struct qt_operation *operation;
    int format;
    const struct qt_candidate *candidate;
    bool stale; // it failed with other code, and its present code has not been seen to work
    char cause[256];
};

struct qt_races_status {
    char path[PATH_MAX]; // the database that was read; "" if none
    int rows;            // times in use; 0: all choices are defaults
    int stale_rows;      // among them
    int failed_rows;     // that bar a candidate
    // The file is foreign, corrupt, newer, locked or absurd, or was named and is missing. There
    // are then no races, and a command should fail with `cause`.
    bool fault;
    // One line that is always set, such as "no database at PATH; using built-in defaults".
    struct qt_error message;
    struct qt_error cause; // the same, without what is done about it
};

struct qt_races {
    struct qt_settings settings;
    struct qt_plan_host host;
    struct qt_races_status status;
    int threads; // the machine's likeliest count

    struct qt_race *at; // in order of shape, threads and n
    int count;
    struct qt_failure *failures;
    int failure_count;
    struct qt_veto *vetoes;
    int veto_count;
    int64_t last_veto; // the latest `until` of them
    struct qt_found_table found;
};

// Starts without any race.
void qt_races_init(struct qt_races *races, const struct qt_settings *settings,
                   const struct qt_plan_host *host);
// Once all races and failures have been added, this keeps the best evidence for each case: times
// of different races are never compared. It also counts the status' rows.
void qt_races_keep_best(struct qt_races *races);
// Leaves no race, and the status as it is.
void qt_races_clear(struct qt_races *races);

// Races up to this time do not move the shape's choices; 0 without a veto.
int64_t qt_vetoed_until(const struct qt_races *races, const struct qt_shape *shape);

// NULL unless the candidate is barred from that format.
struct qt_failure *qt_failure_of(const struct qt_races *races, const struct qt_candidate *candidate,
                                 int format);

// Whether the settings, the host and the stored failures let a candidate run on a shape's format.
bool qt_races_allow(const struct qt_races *races, const struct qt_candidate *candidate,
                    const struct qt_shape *shape);

// The races of one shape, in order of threads and n.
const struct qt_race *qt_races_of(const struct qt_races *races, const struct qt_shape *shape,
                                  int *count);

// NULL if the candidate, which may be NULL, did not run in that race or failed there.
const struct qt_time *qt_time_of(const struct qt_race *race, const struct qt_candidate *candidate);
