// A child process that runs candidates, so that a crash costs only the candidate. Each ggml gets
// its own, and the command itself never loads one or starts a thread.
#pragma once

#include "dispatch/plan/races.h"
#include "tuner/host/peer.h"
#include "tuner/measure/trial.h"

#include <sys/types.h>

// It starts out zeroed but for `place`, and is started again whenever it is needed.
struct qt_worker {
    struct qt_ggml_place place; // empty for qtune's own variants
    struct qt_peer_info info;
    struct qt_plan_host as_host; // what a planner needs to know of it
    pid_t pid;
    int socket, log;
};

enum qt_answer {
    QT_ANSWERED,    // also by a crash, which is a reply with a verdict
    QT_UNANSWERED,  // by the time given
    QT_INTERRUPTED, // by a signal
};

// Fills in `info` and `as_host`.
bool qt_worker_start(struct qt_worker *worker, struct qt_error *error);
void qt_worker_stop(struct qt_worker *worker);

// `until` is a time of qt_now(). The worker is stopped unless it answers that all is well.
enum qt_answer qt_worker_ask(struct qt_worker *worker, const struct qt_request *request,
                             double until, struct qt_reply *reply);

// From now on, SIGINT and SIGTERM end the wait for a worker instead of the process.
void qt_catch_interrupts(void);
bool qt_was_interrupted(void);
// Ends the process by the signal that was caught, if any, so that a calling shell stops too.
void qt_end_if_interrupted(void);
