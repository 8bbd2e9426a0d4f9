#include "tuner/measure/harness.h"

#include "db/text.h"
#include "tuner/cli/output.h"
#include "tuner/host/ollama.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/operands.h"
#include "tuner/measure/racing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double SAMPLE_SECONDS = 2e-3; // short enough to fit between other processes' turns
static const double WARM_SECONDS = 20e-3;  // a first run this long is as good as a sample
static const double TOLERATED_WAIT = 0.05; // for each thread, as a share of a sample
static const double STALL = 5; // times the fastest run, which may have found its operands cached
static const double PATIENCE = 60, SLOWEST_MULTIPLY_ADDS = 5e7;

// A model of Ollama's will run in Ollama's ggml, whatever llama.cpp is on PATH.
static bool start_peers(struct qt_harness *harness, const struct qt_options *options) {
    char ollama[PATH_MAX];
    const bool in_ollama = !options->ggml_count && options->model_count &&
                           qt_may_name_ollama_model(options->models[0]) &&
                           qt_ollama_ggml_folder(ollama);
    for (int i = 0; i < QT_MAX(options->ggml_count, 1); i++) {
        struct qt_worker *peer = &harness->peers[i];
        if (!qt_ggml_locate(in_ollama ? ollama : options->ggml[i], &peer->place,
                            &harness->no_host) ||
            !qt_worker_start(peer, &harness->no_host))
            return options->ggml_count == 0;
        harness->peer_count++;
        if (harness->host < 0 && !peer->info.older_api)
            harness->host = i;
    }
    qt_fail(&harness->no_host, "the hook does not run in %s", harness->peers[0].info.name);
    return true;
}

struct qt_harness *qt_harness_open_without_ggml(const struct qt_options *options) {
    struct qt_harness *harness = qt_need(calloc(1, sizeof *harness));
    harness->deadline = INFINITY;
    harness->host = -1;
    QT_EACH_OPERATION (operation)
        operation->candidate_at(0); // before any fork, so that workers share the registries
    struct qt_error error;
    if (!qt_settings_read(&harness->settings, &error) ||
        !qt_this_machine(&harness->machine, &error))
        qt_error("%s", error.text);
    else if (options->db && snprintf(harness->settings.db, PATH_MAX, "%s", options->db) >= PATH_MAX)
        qt_error("--db: the path is too long");
    else
        return harness;
    qt_harness_close(harness);
    return NULL;
}

struct qt_harness *qt_harness_open(const struct qt_options *options) {
    struct qt_harness *harness = qt_harness_open_without_ggml(options);
    if (!harness || start_peers(harness, options))
        return harness;
    qt_error("%s", harness->no_host.text);
    qt_harness_close(harness);
    return NULL;
}

void qt_harness_close(struct qt_harness *harness) {
    if (!harness)
        return;
    qt_worker_stop(&harness->own);
    for (int i = 0; i < harness->peer_count; i++)
        qt_worker_stop(&harness->peers[i]);
    free(harness);
}

struct qt_planner *qt_harness_planner(const struct qt_harness *harness, bool tuned) {
    static const struct qt_plan_host none;
    const struct qt_plan_host *host =
        harness->host < 0 ? &none : &harness->peers[harness->host].as_host;
    return qt_need(tuned ? qt_planner_load(&harness->settings, host, QT_DB_READ)
                         : qt_planner_untuned(&harness->settings, host));
}

bool qt_host_has_blas(const struct qt_harness *harness) {
    return harness->host >= 0 && strstr(harness->peers[harness->host].info.features, "BLAS");
}

bool qt_peer_runs(const struct qt_harness *harness, int peer, const struct qt_shape *shape) {
    return peer >= 0 &&
           !harness->peers[peer].as_host.lacks[qt_operation_index(shape->operation)][shape->format];
}

json_t *qt_peer_json(const struct qt_harness *harness, int peer) {
    if (peer < 0)
        return json_null();
    const struct qt_worker *worker = &harness->peers[peer];
    return json_pack("{s:o, s:s, s:o, s:o}", "name", qt_json_text(worker->info.name), "id",
                     worker->info.id, "library", qt_json_text(worker->place.library), "features",
                     qt_json_text(worker->info.features));
}

bool qt_harness_is_busy(const struct qt_harness *harness) {
    return harness->samples >= 50 && harness->disturbed_samples > QT_BUSY_SHARE * harness->samples;
}

// One trial under way. Until it ends, a result's `seconds` is its fastest repeat so far.
struct measuring {
    struct qt_harness *harness;
    const struct qt_trial *trial;
    struct qt_results *results;
    enum qt_outcome outcome;
};

static double seconds_to_hang(const struct qt_trial *trial) {
    const struct qt_operation *operation = trial->shape.operation;
    return PATIENCE +
           (operation ? operation->multiply_adds(&trial->shape, trial->n) / SLOWEST_MULTIPLY_ADDS
                      : 0);
}

static enum qt_turn ask(struct measuring *m, struct qt_result *result, int repeats,
                        struct qt_reply *reply) {
    struct qt_harness *harness = m->harness;
    struct qt_request request = {*m->trial, result->subject, repeats};
    const struct qt_parameters *found =
        qt_parameters_for(&harness->found, m->trial->shape.operation, m->trial->threads);
    if (found && !m->trial->searches)
        request.subject.parameters = *found;
    struct qt_worker *worker =
        qt_runs_in_ggml(&result->subject) ? &harness->peers[result->subject.peer] : &harness->own;
    const double hung = qt_now() + seconds_to_hang(m->trial);
    const enum qt_answer answer =
        qt_now() < harness->deadline
            ? qt_worker_ask(worker, &request, fmin(hung, harness->deadline), reply)
            : QT_UNANSWERED;
    if (answer == QT_INTERRUPTED)
        m->outcome = QT_OUTCOME_INTERRUPTED;
    else if (answer == QT_UNANSWERED && harness->deadline < hung)
        m->outcome = QT_OUTCOME_OUT_OF_TIME;
    else if (answer == QT_UNANSWERED)
        qt_reply_problem(reply, QT_VERDICT_FAILED, "hung");
    else if (reply->verdict == QT_VERDICT_ERROR)
        m->outcome = QT_OUTCOME_ERROR;

    if (m->outcome == QT_OUTCOME_ERROR)
        qt_error("%s", reply->problem);
    if (m->outcome != QT_OUTCOME_DONE)
        return QT_TURN_ABORTED;
    if (reply->verdict != QT_VERDICT_FAILED)
        return QT_TURN_TAKEN;
    snprintf(result->failure, sizeof result->failure, "%.159s", reply->problem);
    qt_make_printable(result->failure);
    return QT_TURN_FAILED;
}

// A disturbed run is charged with the time for which its threads had a CPU. That is right for
// one thread; several also spin while one of them waits, so it stays a lesser kind of sample.
static struct qt_sample sample_of(const struct measuring *m, struct qt_lap lap, int repeats) {
    const int threads = m->trial->threads;
    // More threads than CPUs wait for each other.
    if (threads > m->harness->machine.cpus || lap.waited / threads <= TOLERATED_WAIT * lap.elapsed)
        return (struct qt_sample){lap.elapsed / repeats, .cost = lap.elapsed};
    const double least = fmax(lap.elapsed - lap.waited, 0);
    const double seconds = fmin(fmax(lap.ran / threads, least), lap.elapsed);
    return (struct qt_sample){seconds / repeats, least, .disturbed = true};
}

enum qt_outcome qt_harness_check(struct qt_harness *harness, const struct qt_trial *trial,
                                 struct qt_results *results) {
    struct measuring m = {harness, trial, results, QT_OUTCOME_DONE};
    for (int i = 0; i < results->count && m.outcome == QT_OUTCOME_DONE; i++) {
        struct qt_result *result = &results->at[i];
        struct qt_reply reply;
        if (*result->failure || ask(&m, result, 0, &reply) != QT_TURN_TAKEN)
            continue;
        const struct qt_sample first = sample_of(&m, reply.lap, 1);
        result->seconds = first.seconds;
        result->warm = first.seconds >= WARM_SECONDS && !first.disturbed;
        result->work = reply.work;
        result->as_plain = reply.verdict == QT_VERDICT_AS_PLAIN;
        memcpy(result->path, reply.path, sizeof result->path);
    }
    return m.outcome;
}

static enum qt_turn take_sample(void *context, int index, struct qt_sample *sample) {
    struct measuring *m = context;
    struct qt_result *result = &m->results->at[index];
    const int repeats = (int)fmin(ceil(SAMPLE_SECONDS / result->seconds), QT_MAX_REPEATS);
    struct qt_reply reply;
    const enum qt_turn turn = ask(m, result, repeats, &reply);
    if (turn != QT_TURN_TAKEN)
        return turn;
    *sample = sample_of(m, reply.lap, repeats);
    // A stopped process, or a whole virtual machine, waits without the scheduler's knowing.
    sample->disturbed |= result->subject.candidate && sample->seconds > STALL * result->seconds;
    result->seconds = fmin(result->seconds, sample->seconds);
    m->results->samples++;
    m->results->disturbed_samples += sample->disturbed;
    m->harness->samples++;
    m->harness->disturbed_samples += sample->disturbed;
    return turn;
}

static double read_clock(void *context) {
    (void)context;
    return qt_now();
}

// The planner needs the best of each hold, also among those that stand in for BLAS. A report needs
// the time of each path of each ggml.
static int category_of(const struct qt_subject *subject) {
    const int hold = subject->candidate ? (int)subject->candidate->hold : 0;
    if (subject->candidate && subject->candidate->only_for_blas)
        return -1 - hold;
    return hold + (qt_runs_in_ggml(subject) ? (subject->peer + 1) * QT_HOLD_COUNT : 0);
}

static struct qt_entrant enter(const struct qt_result *result) {
    return (struct qt_entrant){.category = category_of(&result->subject),
                               .kept = result->kept,
                               .aside = !result->subject.candidate,
                               .absent = *result->failure || result->as_plain,
                               .count = result->warm,
                               .samples = {{result->seconds, result->seconds, .disturbed = true}}};
}

static void conclude(const struct measuring *m, const struct qt_racing *race) {
    const struct qt_trial *trial = m->trial;
    for (int i = 0; i < m->results->count; i++) {
        struct qt_result *result = &m->results->at[i];
        const struct qt_estimate estimate = qt_estimate_of(race, i);
        result->seconds = estimate.seconds;
        result->spread = estimate.spread;
        result->samples = estimate.samples;
        result->quiet = estimate.quiet;
        if (result->subject.candidate)
            result->seconds *= trial->scale;
        if (result->as_plain) {
            const struct qt_subject own = result->subject;
            const struct qt_candidate *plain =
                qt_handoff_of(trial->shape.operation, QT_HOLD_NATIVE);
            *result = *qt_results_find(m->results,
                                       (struct qt_subject){.candidate = plain, .peer = own.peer});
            result->subject = own;
            result->as_plain = true;
        }
    }
}

enum qt_outcome qt_harness_measure(struct qt_harness *harness, const struct qt_trial *trial,
                                   struct qt_results *results, double allowance) {
    const double start = qt_now();
    struct measuring m = {harness, trial, results, qt_harness_check(harness, trial, results)};
    if (m.outcome != QT_OUTCOME_DONE || !results->count)
        return m.outcome;
    struct qt_entrant *entrants = qt_need(calloc(results->count, sizeof *entrants));
    for (int i = 0; i < results->count; i++) {
        entrants[i] = enter(&results->at[i]);
        entrants[i].patient = results->patient;
    }
    // Setting up must not leave the race itself with nothing.
    const double left = fmax(allowance - (qt_now() - start), allowance / 2);
    const struct qt_racing race = {entrants, results->count, left, read_clock, take_sample, &m};
    if (qt_run_race(&race))
        conclude(&m, &race);
    free(entrants);
    return m.outcome;
}
