// What `qtune bench` has measured, and its reports.
#pragma once

#include "tuner/measure/targets.h"

struct qt_case {
    const struct qt_model_group *group;
    int n, threads;
    struct qt_field field;
    struct qt_candidate dispatched, untuned;
    enum qt_hold hold;
};

struct qt_bench {
    struct qt_lab *lab;
    struct qt_case *cases;
    int count;
    bool every_variant, regret, json;
};

static inline double qt_gops(const struct qt_case *c, double seconds) {
    return 2e-9 * (double)c->group->m * (double)c->group->k * c->n / seconds;
}

// NaN if the candidate did not run or failed.
double qt_seconds_of(const struct qt_case *c, struct qt_candidate candidate);

struct json_t *qt_case_json(const struct qt_case *c, struct json_t *object);
struct json_t *qt_result_json(const struct qt_case *c, const struct qt_result *result);
struct json_t *qt_variants_json(const struct qt_case *c);

// Starts a row with the format, shape, threads and n.
#define QT_CASE_HEADINGS "format|shape|>threads|>n"
struct qt_table;
void qt_case_cells(struct qt_table *table, const struct qt_case *c);

// A geometric mean, which passes over NaN.
struct qt_mean {
    double log_sum, least, most;
    int count;
};

void qt_mean_add(struct qt_mean *mean, double value);
double qt_mean_of(const struct qt_mean *mean); // NaN if it is empty

void qt_report_peers(const struct qt_bench *bench);
void qt_report_regret(const struct qt_bench *bench);
void qt_print_variants(const struct qt_bench *bench);
