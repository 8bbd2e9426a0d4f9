// What `qtune show` says, before it is put as text, JSON or HTML.
#pragma once

#include "tuner/cli/output.h"
#include "tuner/cli/shapes.h"
#include "tuner/measure/harness.h"
#include "tuner/targets/plans.h"
#include "tuner/verdict/wording.h"

// A run of n that gets one candidate for one kind of reason.
struct qt_range {
    int64_t first_n, last_n;
    struct qt_choice choice; // at n = 1 if the range has that, or else at its largest measured n
};

struct qt_ranges {
    int count;
    struct qt_range *at;
};

// One plan at one thread count.
struct qt_entry {
    const struct qt_planned *planned;
    const struct qt_plan *plan;
    int threads;
    struct qt_ranges ranges;
    struct qt_ranges refused; // for the matrices without room for a pack; none if all have room
    // The same two for the products that the host would give to BLAS; none if it has no BLAS.
    struct qt_ranges for_blas, refused_for_blas;
};

struct qt_report {
    const struct qt_harness *harness;
    const struct qt_races *races;
    const struct qt_model *model;      // or NULL
    struct qt_model_verdicts verdicts; // of that model, or else of all
    struct qt_plans plans;
    struct qt_entry *entries; // by thread count, then as the plans are
    int entry_count;
    json_t *limits;         // this machine's: for each name, pairs of a thread count and a value
    json_t *other_machines; // in the file: objects with "key" and "identity"
    json_t *dispatched;     // for the name of each candidate that some range gets, its number
};

// Adds an entry for each plan at this thread count.
void qt_add_entries(struct qt_report *report, int threads);

// These are NAN where a time is not known. A margin of 0.1 is a runner-up that takes 10% longer.
double qt_margin(const struct qt_choice *choice);
double qt_gain(const struct qt_choice *choice);      // the host's time over the winner's
double qt_workload_gain(const struct qt_plan *plan); // the same for the whole workload

// The fastest measured hold but the plan's own and the host's; the plan's own if there is none.
enum qt_hold qt_rival_hold(const struct qt_plan *plan);

void qt_show_text(const struct qt_report *report);
void qt_show_json(const struct qt_report *report);
void qt_show_html(const struct qt_report *report, FILE *out);
