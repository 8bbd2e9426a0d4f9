// Checks candidates and times them against each other, in worker processes.
#pragma once

#include "dispatch/machine/machine.h"
#include "dispatch/plan/planner.h"
#include "tuner/cli/command.h"
#include "tuner/measure/results.h"
#include "tuner/measure/worker.h"

struct qt_harness {
    struct qt_settings settings;
    struct qt_machine machine;
    struct qt_worker own, peers[QT_MAX_GGML];
    int peer_count;
    int host;                // the first peer that the hook can run in, and so hand off to; or -1
    struct qt_error no_host; // why there is none
    struct qt_found_table found; // the parameters that variants run with

    double deadline; // of qt_now(): no measurement goes on past it
    int samples, disturbed_samples;
};

// Reads the settings and the machine, and loads each --ggml or else that of the llama.cpp on PATH,
// if any. It prints what goes wrong and returns NULL.
struct qt_harness *qt_harness_open(const struct qt_options *options);
struct qt_harness *qt_harness_open_without_ggml(const struct qt_options *options);
void qt_harness_close(struct qt_harness *harness);

// The planner that the hook would have in the host, on the database or without one.
struct qt_planner *qt_harness_planner(const struct qt_harness *harness, bool tuned);

// Whether that peer, which may be -1, can run the shape.
bool qt_peer_runs(const struct qt_harness *harness, int peer, const struct qt_shape *shape);

bool qt_host_has_blas(const struct qt_harness *harness);

struct json_t *qt_peer_json(const struct qt_harness *harness, int peer); // null for -1

// Whether other processes have got in the way of many samples.
bool qt_harness_is_busy(const struct qt_harness *harness);

enum qt_outcome {
    QT_OUTCOME_DONE,
    QT_OUTCOME_OUT_OF_TIME,
    QT_OUTCOME_INTERRUPTED,
    QT_OUTCOME_ERROR, // which has been printed
};

// Only runs each subject once and sets its `failure`.
enum qt_outcome qt_harness_check(struct qt_harness *harness, const struct qt_trial *trial,
                                 struct qt_results *results);

// Checks, and then races for about `allowance` seconds in all.
enum qt_outcome qt_harness_measure(struct qt_harness *harness, const struct qt_trial *trial,
                                   struct qt_results *results, double allowance);
