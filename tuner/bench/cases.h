// What `qtune bench` has measured, and its reports.
#pragma once

#include "tuner/cli/shapes.h"
#include "tuner/measure/harness.h"
#include "tuner/targets/targets.h"

struct qt_bench_case {
    const struct qt_target *target;
    int n, threads;
    struct qt_results results;
    struct qt_subject dispatched, untuned;
    enum qt_hold hold;
};

struct qt_bench {
    struct qt_harness *harness;
    struct qt_bench_case *cases;
    int count;
    size_t rotation_bytes;
    bool every_variant, regret, scaling, has_model;
};

static inline double qt_gops(const struct qt_bench_case *c, double seconds) {
    return 2e-9 * c->target->shape.operation->multiply_adds(&c->target->shape, c->n) / seconds;
}

// NaN if the candidate did not run or failed.
double qt_seconds_of(const struct qt_bench_case *c, struct qt_subject subject);

json_t *qt_case_json(const struct qt_bench_case *c, json_t *object);
json_t *qt_result_json(const struct qt_bench_case *c, const struct qt_result *result);
json_t *qt_variants_json(const struct qt_bench_case *c);

// Starts a row with the format, shape, threads and n.
#define QT_CASE_HEADINGS "format|shape|>threads|>n"
struct qt_table;
void qt_case_cells(struct qt_table *table, const struct qt_bench_case *c);

// A geometric mean, which passes over NaN.
struct qt_mean {
    double log_sum, least, most;
    int count;
};

void qt_mean_add(struct qt_mean *mean, double value);
double qt_mean_of(const struct qt_mean *mean); // NaN if it is empty

// The powers of two up to the most threads that are worth trying, and those counts themselves.
struct qt_numbers qt_scaling_threads(const struct qt_machine *machine);

// These take the cases of one operation. They fill in a JSON object or, with NULL, print tables.
void qt_report_peers(const struct qt_bench *bench, json_t *report);
void qt_report_regret(const struct qt_bench *bench, json_t *report);
void qt_report_scaling(const struct qt_bench *bench, json_t *report);
void qt_print_variants(const struct qt_bench *bench);
