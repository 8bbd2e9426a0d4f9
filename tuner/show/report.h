// What `qtune show` says, before it is put as text, JSON or HTML.
#pragma once

#include "tuner/cli/output.h"
#include "tuner/measure/targets.h"

// A run of n that gets one candidate for one kind of reason.
struct qt_range {
    int64_t first_n, last_n;
    struct qt_choice choice; // at n = 1 if it holds that, or else at its largest measured n
};

enum { QT_MAX_RANGES = 32 };

struct qt_ranges {
    int count;
    struct qt_range at[QT_MAX_RANGES];
};

// One shape at one thread count.
struct qt_entry {
    const struct qt_model_group *group;
    int threads;
    struct qt_plan *plan;
    int64_t matrices;        // in the model; 1 without one
    int64_t packed_matrices; // of them, that the memory budget admits
    struct qt_ranges ranges;
    struct qt_ranges refused; // for the others; none if there are no others
};

// One for each format and candidate that has failed.
struct qt_reported_failure {
    const struct qt_timing *timing;
    char cause[256];
};

struct qt_report {
    const struct qt_lab *lab;
    const struct qt_planner *planner;
    const struct qt_model *model; // or NULL
    struct qt_entry *entries;     // by thread count, then as the groups are
    int entry_count;
    struct qt_limit *limits; // this machine's, by QT_LIMIT_* name; `machine` is NULL
    int limit_count;
    struct qt_reported_failure *failures;
    int failure_count;
    json_t *other_machines; // in the file: objects with "key" and "identity"
};

// Ranges of a plan, the last of which ends at INT64_MAX.
void qt_find_ranges(const struct qt_plan *plan, bool has_pack, int threads,
                    struct qt_ranges *ranges);

// Sets `packed_matrices`, giving the budget to the highest rewards first.
void qt_spend_budget(struct qt_entry *entries, int count, int64_t budget);

double qt_entry_pack_bytes(const struct qt_entry *entry);

// These are NAN where a time is not known. A margin of 0.1 is a runner-up that takes 10% longer.
double qt_margin(const struct qt_choice *choice);
double qt_gain(const struct qt_choice *choice);      // the host's time over the winner's
double qt_workload_gain(const struct qt_plan *plan); // the same for the whole workload

// The fastest measured hold but the plan's own and the host's; the plan's own if there is none.
enum qt_hold qt_rival_hold(const struct qt_plan *plan);

// Lists the planner's failures, without their causes.
void qt_find_failures(struct qt_report *report);

void qt_show_text(const struct qt_report *report);
void qt_show_json(const struct qt_report *report);
void qt_show_html(const struct qt_report *report, FILE *out);
