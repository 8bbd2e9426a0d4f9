// Checks candidates and times them against each other, in worker processes.
#pragma once

#include "dispatch/plan.h"
#include "tuner/cli/command.h"
#include "tuner/measure/worker.h"

struct qt_lab {
    struct qt_settings settings;
    struct qt_machine machine;
    struct qt_worker own, hosts[QT_MAX_GGML];
    int host_count;
    struct qt_error no_host; // why there is none

    double deadline; // of qt_now(): no measurement goes on past it
    double patience; // seconds after which a small product counts as hung
    int samples, disturbed_samples;
};

// Reads the settings and the machine, and loads each --ggml or else that of the llama.cpp on PATH,
// if any. It prints what goes wrong and returns NULL.
struct qt_lab *qt_lab_open(const struct qt_options *options);
struct qt_lab *qt_lab_open_without_ggml(const struct qt_options *options);
void qt_lab_close(struct qt_lab *lab);

// The ggml that the dispatcher would hand products to: the first that the hook can run in; or -1.
int qt_lab_host(const struct qt_lab *lab);
struct qt_plan_host qt_lab_plan_host(const struct qt_lab *lab);

struct json_t *qt_host_json(const struct qt_worker *host);

// Whether other processes have got in the way of many samples.
bool qt_lab_is_busy(const struct qt_lab *lab);

struct qt_result {
    struct qt_candidate candidate;
    bool kept; // its time is wanted to full precision, even if it loses

    double seconds; // of one whole matrix of the group, or one repeat of a probe; 0 if it failed
    double spread;
    int samples;
    double work;   // of a probe
    bool warm;     // its check was long and undisturbed enough to count as a sample
    bool as_plain; // the host has no other path, and these are the figures of its plain one
    char path[QT_PATH_NAME_SIZE];
    char failure[160]; // "" if none
};

// The candidates of one trial. A host's plain path comes before its other one.
struct qt_field {
    struct qt_result *results;
    int count;
};

// The pointer lasts until the next addition. A candidate that is there already is not added again.
struct qt_result *qt_field_add(struct qt_field *field, struct qt_candidate candidate);
struct qt_result *qt_field_find(const struct qt_field *field, struct qt_candidate candidate);
void qt_field_free(struct qt_field *field);

enum qt_outcome {
    QT_OUTCOME_DONE,
    QT_OUTCOME_OUT_OF_TIME,
    QT_OUTCOME_INTERRUPTED,
    QT_OUTCOME_ERROR, // which has been printed
};

// Only runs each candidate once and sets its `failure`.
enum qt_outcome qt_lab_check(struct qt_lab *lab, const struct qt_trial *trial,
                             struct qt_field *field);

// Checks, and then races for about `allowance` seconds in all.
enum qt_outcome qt_lab_measure(struct qt_lab *lab, const struct qt_trial *trial,
                               struct qt_field *field, double allowance);
