// Linked into qtune with --wrap, it replaces the clock and the workers by a model: the whole
// command then runs at once and always alike, and the true best candidate is known.
//
// SIM_FASTEST    the candidate that beats all others
// SIM_SLOWDOWN   how many times slower than usual everything is
// SIM_BUSY       another process disturbs two samples in three
// SIM_ONE_WAITS  one thread waits for a CPU throughout each sample
// SIM_STALLS     the candidate whose first sample in each race stalls, unseen by the scheduler
// SIM_LUCKY      the candidate that beats all others in the first race of a case, and only there
// SIM_MODEL      there is a llama-bench, in which the tuned plan has this times the untuned speed;
//                with 0 it fails
// SIM_CRASH      that llama-bench crashes with the tuned plan, from this run of it on
// SIM_FREEZE     the same, but it never ends
// SIM_HOST_AMX   the host multiplies with AMX
// SIM_PROGRAM    a real llama-bench, whose first times of each way stand for all
// SIM_HANGS      the variant that never answers
// SIM_INTERRUPT  the simulated second at which Ctrl-C is pressed
// SIM_REPORT     a file that gets the simulated seconds and the number of requests
#include "tuner/tune/llama_bench.h"
#include "variants/random/random.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Multiply-adds per second and thread.
static const double VARIANT_RATE = 100e9, HOST_RATE = 25e9, VECDOT_RATE = 10e9;
static const double PEAK_OPERATIONS = 400e9, READ_BYTES = 40e9, PROBE_SECONDS = 1e-4;
static const double CHECK_SECONDS = 3e-3, LOAD_SECONDS = 0.1;

static double now;
static int requests;
static int lucky_races; // that SIM_LUCKY has run in the case at hand

int __real_clock_gettime(clockid_t clock, struct timespec *time);
enum qt_answer __real_qt_worker_ask(struct qt_worker *worker, const struct qt_request *request,
                                    double until, struct qt_reply *reply);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, time);
    *time = (struct timespec){(time_t)now, (long)(1e9 * (now - (double)(time_t)now))};
    return 0;
}

static double number_in(const char *variable, double otherwise) {
    const char *text = getenv(variable);
    return text ? strtod(text, NULL) : otherwise;
}

static bool is_named_in(const char *variable, const struct qt_candidate *candidate) {
    const char *name = getenv(variable);
    return name && candidate && !strcmp(name, candidate->name);
}

static double uniform(uint64_t *state) {
    return (double)(qt_random(state) >> 11) * 0x1p-53;
}

// Which variants exist depends on the CPU, so their order must not be left to luck alone: packs
// beat native blocks, and the built-in default is the slowest of its layout.
static double rate_of(const struct qt_subject *subject, const struct qt_trial *trial) {
    const struct qt_candidate *candidate = subject->candidate;
    if (is_named_in("SIM_FASTEST", candidate) ||
        (is_named_in("SIM_LUCKY", candidate) && lucky_races == 1))
        return VARIANT_RATE;
    if (candidate->is_handoff)
        return (candidate->hold == QT_HOLD_HOST ? HOST_RATE : VECDOT_RATE) / (subject->peer + 1);
    const double least = candidate->hold == QT_HOLD_NATIVE ? 0.2 : 0.4;
    // A default may depend on the rows, and a sample of a matrix must be as fast as the whole.
    struct qt_shape tall = trial->shape;
    if (qt_has_weights(tall.operation))
        tall.sizes[0] = 1 << 20;
    if (candidate == tall.operation->default_variant(&tall, candidate->hold, trial->n, ~0u, false))
        return VARIANT_RATE * least;
    uint64_t hash = trial->n;
    for (const char *c = candidate->name; *c; c++)
        hash = 31 * hash + *c;
    return VARIANT_RATE * least * (1.2 + 0.8 * uniform(&hash));
}

static void answer(const struct qt_request *request, struct qt_reply *reply) {
    static uint64_t noise;
    const struct qt_trial *trial = &request->trial;
    const enum qt_kind kind = request->subject.kind;
    const int repeats = QT_MAX(request->repeats, 1);
    *reply = (struct qt_reply){.lap.elapsed = PROBE_SECONDS * repeats, .path = "simulated"};
    if (kind == QT_KIND_PEAK || kind == QT_KIND_READ) {
        reply->work = PROBE_SECONDS * (kind == QT_KIND_PEAK ? PEAK_OPERATIONS : READ_BYTES);
        return;
    }
    // One column is bound by memory, and gains nothing from threads.
    const int threads = trial->n == 1 ? 1 : trial->threads;
    const double seconds = trial->shape.operation->multiply_adds(&trial->shape, trial->n) *
                           repeats / (threads * rate_of(&request->subject, trial)) *
                           number_in("SIM_SLOWDOWN", 1) * (0.998 + 0.004 * uniform(&noise));
    // A neighbour's turn on the CPU is mostly short, and sometimes very long.
    const double luck = getenv("SIM_BUSY") ? uniform(&noise) : 1;
    const double lost = luck < 0.01 ? 0.3 : luck < 2.0 / 3 ? 0.01 * luck + seconds * luck : 0;
    reply->lap = (struct qt_lap){seconds + lost, seconds * trial->threads, lost * trial->threads};
    if (getenv("SIM_ONE_WAITS"))
        reply->lap.waited = seconds;
    static bool stalls;
    if (is_named_in("SIM_STALLS", request->subject.candidate)) {
        reply->lap.elapsed += stalls ? 0.3 : 0;
        stalls = !request->repeats;
    }
}

static void count_lucky_races(const struct qt_request *request) {
    static int n;
    if (request->repeats || !is_named_in("SIM_LUCKY", request->subject.candidate))
        return;
    lucky_races = n == request->trial.n ? lucky_races + 1 : 1;
    n = request->trial.n;
}

static double setup_seconds(const struct qt_request *request) {
    static struct qt_trial held;
    const struct qt_trial *trial = &request->trial;
    const bool same = !memcmp(&held.shape.sizes, &trial->shape.sizes, sizeof held.shape.sizes) &&
                      held.shape.format == trial->shape.format && held.weights == trial->weights &&
                      held.rotation_bytes == trial->rotation_bytes;
    held = *trial;
    return (same ? 0 : LOAD_SECONDS) + (request->repeats ? 0 : CHECK_SECONDS);
}

enum qt_answer __wrap_qt_worker_ask(struct qt_worker *worker, const struct qt_request *request,
                                    double until, struct qt_reply *reply) {
    requests++;
    if (now >= number_in("SIM_INTERRUPT", until)) {
        raise(SIGINT);
        return __real_qt_worker_ask(worker, request, until, reply);
    }
    count_lucky_races(request);
    answer(request, reply);
    const double end = now + setup_seconds(request) + reply->lap.elapsed;
    const bool in_time = end <= until && !is_named_in("SIM_HANGS", request->subject.candidate);
    now = in_time ? end : until + 1e-6;
    return in_time ? QT_ANSWERED : QT_UNANSWERED;
}

__typeof__(qt_harness_open) __real_qt_harness_open;

struct qt_harness *__wrap_qt_harness_open(const struct qt_options *options) {
    struct qt_harness *harness = __real_qt_harness_open(options);
    if (harness && harness->host >= 0)
        harness->peers[harness->host].as_host.uses_amx = getenv("SIM_HOST_AMX");
    return harness;
}

bool __wrap_qt_find_llama_bench(const struct qt_ggml_place *place, struct qt_llama_bench *bench) {
    (void)place;
    snprintf(bench->program, sizeof bench->program, "%s", getenv("SIM_PROGRAM") ?: "");
    return getenv("SIM_MODEL");
}

__typeof__(qt_run_llama_bench) __real_qt_run_llama_bench;

// Stock does 1000 tokens of a prompt in a second and generates 200, and the defaults do twice that.
// Two threads suit generation best and four a prompt, which also likes micro-batches of 1024.
enum qt_outcome __wrap_qt_run_llama_bench(const struct qt_llama_bench *bench,
                                          const struct qt_llama_setup *setup,
                                          const struct qt_llama_load *load, double deadline,
                                          struct qt_llama_times *times, struct qt_error *error) {
    static struct qt_llama_times real[QT_WAY_COUNT][2];
    struct qt_llama_times *known = &real[setup->way][setup->quantized_cache];
    requests++;
    if (*bench->program) {
        if (!known->seconds[QT_PROMPTING] &&
            __real_qt_run_llama_bench(bench, setup, load, deadline, known, error) !=
                QT_OUTCOME_DONE)
            return QT_OUTCOME_ERROR;
        *times = *known;
        times->busy = false;
        return QT_OUTCOME_DONE;
    }
    static int tuned_runs;
    tuned_runs += setup->way == QT_TUNED;
    if (setup->way == QT_TUNED && tuned_runs >= number_in("SIM_FREEZE", INFINITY)) {
        now = deadline;
        return QT_OUTCOME_OUT_OF_TIME;
    }
    if (!number_in("SIM_MODEL", 0) ||
        (setup->way == QT_TUNED && tuned_runs >= number_in("SIM_CRASH", INFINITY))) {
        qt_fail(error, "it fails");
        return QT_OUTCOME_ERROR;
    }
    double speed = setup->way == QT_STOCK     ? 1
                   : setup->way == QT_UNTUNED ? 2
                                              : 2 * number_in("SIM_MODEL", 0);
    if (load->depth)
        speed *= 0.8 * (setup->flash_attention ? 1 : 1.1) * (setup->quantized_cache ? 1.25 : 1);
    speed /= number_in("SIM_SLOWDOWN", 1);
    *times = (struct qt_llama_times){.busy = getenv("SIM_BUSY")};
    times->seconds[QT_GENERATION] = 1 / (200 * speed * (setup->threads == 2 ? 1 : 0.9));
    times->seconds[QT_PROMPTING] = 1 / (1000 * speed * (setup->threads == 4 ? 1.5 : 1) *
                                        (setup->micro_batch == 1024 ? 1.04 : 1));
    times->elapsed = LOAD_SECONDS + load->tokens[QT_GENERATION] * times->seconds[QT_GENERATION] +
                     2 * (load->tokens[QT_PROMPTING] + load->depth) * times->seconds[QT_PROMPTING];
    now = QT_MIN(now + times->elapsed, deadline);
    return now < deadline ? QT_OUTCOME_DONE : QT_OUTCOME_OUT_OF_TIME;
}

__attribute__((destructor)) static void report(void) {
    const char *path = getenv("SIM_REPORT");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%f %d\n", now, requests);
        fclose(file);
    }
}
