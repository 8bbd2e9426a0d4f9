#include "tuner/measure/lab.h"

#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/operands.h"
#include "tuner/measure/race.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double SAMPLE_SECONDS = 2e-3; // short enough to fit between other processes' turns
static const double WARM_SECONDS = 20e-3;  // a first run this long is as good as a sample
static const double TOLERATED_WAIT = 0.1;  // as a share of a sample
static const double PATIENCE = 60, SLOWEST_MULTIPLY_ADDS = 5e7;

static bool start_hosts(struct qt_lab *lab, const struct qt_options *options) {
    for (int i = 0; i < QT_MAX(options->ggml_count, 1); i++) {
        struct qt_worker *host = &lab->hosts[i];
        if (!qt_ggml_locate(options->ggml[i], &host->place, &lab->no_host) ||
            !qt_worker_start(host, &lab->no_host))
            return options->ggml_count == 0;
        lab->host_count++;
    }
    qt_fail(&lab->no_host, "the hook does not run in %s", lab->hosts[0].info.name);
    return true;
}

struct qt_lab *qt_lab_open_without_ggml(const struct qt_options *options) {
    struct qt_lab *lab = qt_need(calloc(1, sizeof *lab));
    lab->deadline = INFINITY;
    lab->patience = PATIENCE;
    qt_matmul_variant_count(); // before any fork, so that workers share the registry
    struct qt_error error;
    if (!qt_settings_read(&lab->settings, &error) || !qt_this_machine(&lab->machine, &error))
        qt_error("%s", error.text);
    else if (options->db && snprintf(lab->settings.db, PATH_MAX, "%s", options->db) >= PATH_MAX)
        qt_error("--db: the path is too long");
    else
        return lab;
    qt_lab_close(lab);
    return NULL;
}

struct qt_lab *qt_lab_open(const struct qt_options *options) {
    struct qt_lab *lab = qt_lab_open_without_ggml(options);
    if (!lab || start_hosts(lab, options))
        return lab;
    qt_error("%s", lab->no_host.text);
    qt_lab_close(lab);
    return NULL;
}

void qt_lab_close(struct qt_lab *lab) {
    qt_worker_stop(&lab->own);
    for (int i = 0; i < lab->host_count; i++)
        qt_worker_stop(&lab->hosts[i]);
    free(lab);
}

int qt_lab_host(const struct qt_lab *lab) {
    for (int i = 0; i < lab->host_count; i++)
        if (!lab->hosts[i].info.older_api)
            return i;
    return -1;
}

struct qt_plan_host qt_lab_plan_host(const struct qt_lab *lab) {
    const int index = qt_lab_host(lab);
    struct qt_plan_host host = {.present = index >= 0};
    if (host.present)
        memcpy(host.id, lab->hosts[index].info.id, sizeof host.id);
    return host;
}

json_t *qt_host_json(const struct qt_worker *host) {
    return json_pack("{s:o, s:s, s:o, s:o}", "name", qt_json_text(host->info.name), "id",
                     host->info.id, "library", qt_json_text(host->place.library), "features",
                     qt_json_text(host->info.features));
}

bool qt_lab_is_busy(const struct qt_lab *lab) {
    return lab->samples >= 50 && lab->disturbed_samples > lab->samples / 4;
}

struct qt_result *qt_field_find(const struct qt_field *field, struct qt_candidate candidate) {
    for (int i = 0; i < field->count; i++) {
        const struct qt_candidate *other = &field->results[i].candidate;
        if (other->kind == candidate.kind && other->variant == candidate.variant &&
            other->host == candidate.host && other->streams == candidate.streams &&
            other->prefetch == candidate.prefetch)
            return &field->results[i];
    }
    return NULL;
}

struct qt_result *qt_field_add(struct qt_field *field, struct qt_candidate candidate) {
    struct qt_result *result = qt_field_find(field, candidate);
    if (result)
        return result;
    field->results = qt_need(reallocarray(field->results, field->count + 1, sizeof *result));
    result = &field->results[field->count++];
    *result = (struct qt_result){.candidate = candidate};
    return result;
}

void qt_field_free(struct qt_field *field) {
    free(field->results);
    *field = (struct qt_field){0};
}

// One trial under way. Until it ends, a result's `seconds` is its fastest repeat so far.
struct heat {
    struct qt_lab *lab;
    const struct qt_trial *trial;
    struct qt_field *field;
    enum qt_outcome outcome;
};

static double multiply_adds(const struct qt_trial *trial) {
    const struct qt_subject *subject = &trial->subject;
    return subject->group
               ? (double)(subject->rows * subject->matrices) * (double)subject->group->k * trial->n
               : 0;
}

static enum qt_turn ask(struct heat *heat, struct qt_result *result, int repeats,
                        struct qt_reply *reply) {
    struct qt_lab *lab = heat->lab;
    const struct qt_request request = {*heat->trial, result->candidate, repeats};
    struct qt_worker *worker =
        qt_runs_in_ggml(&result->candidate) ? &lab->hosts[result->candidate.host] : &lab->own;
    const double hung =
        qt_now() + lab->patience + multiply_adds(heat->trial) / SLOWEST_MULTIPLY_ADDS;
    const enum qt_answer answer =
        qt_now() < lab->deadline ? qt_worker_ask(worker, &request, fmin(hung, lab->deadline), reply)
                                 : QT_UNANSWERED;
    if (answer == QT_INTERRUPTED)
        heat->outcome = QT_OUTCOME_INTERRUPTED;
    else if (answer == QT_UNANSWERED && lab->deadline < hung)
        heat->outcome = QT_OUTCOME_OUT_OF_TIME;
    else if (answer == QT_UNANSWERED)
        qt_reply_problem(reply, QT_VERDICT_FAILED, "hung");
    else if (reply->verdict == QT_VERDICT_ERROR)
        heat->outcome = QT_OUTCOME_ERROR;

    if (heat->outcome == QT_OUTCOME_ERROR)
        qt_error("%s", reply->problem);
    if (heat->outcome != QT_OUTCOME_DONE)
        return QT_TURN_ABORTED;
    if (reply->verdict != QT_VERDICT_FAILED)
        return QT_TURN_TAKEN;
    snprintf(result->failure, sizeof result->failure, "%.159s", reply->problem);
    qt_make_printable(result->failure);
    return QT_TURN_FAILED;
}

// A disturbed product is charged with the time for which its threads had a CPU. That is right for
// one thread; several also spin while one of them waits, so it stays a lesser kind of sample.
static struct qt_sample sample_of(const struct heat *heat, struct qt_lap lap, int repeats) {
    const int threads = heat->trial->threads;
    // More threads than CPUs wait for each other.
    if (threads > heat->lab->machine.cpus || lap.waited <= TOLERATED_WAIT * lap.elapsed)
        return (struct qt_sample){lap.elapsed / repeats, .cost = lap.elapsed};
    const double least = fmax(lap.elapsed - lap.waited, 0);
    const double seconds = fmin(fmax(lap.ran / threads, least), lap.elapsed);
    return (struct qt_sample){seconds / repeats, least, .disturbed = true};
}

enum qt_outcome qt_lab_check(struct qt_lab *lab, const struct qt_trial *trial,
                             struct qt_field *field) {
    struct heat heat = {lab, trial, field, QT_OUTCOME_DONE};
    for (int i = 0; i < field->count && heat.outcome == QT_OUTCOME_DONE; i++) {
        struct qt_result *result = &field->results[i];
        struct qt_reply reply;
        if (*result->failure || ask(&heat, result, 0, &reply) != QT_TURN_TAKEN)
            continue;
        const struct qt_sample first = sample_of(&heat, reply.lap, 1);
        result->seconds = first.seconds;
        result->warm = first.seconds >= WARM_SECONDS && !first.disturbed;
        result->work = reply.work;
        result->as_plain = reply.verdict == QT_VERDICT_AS_PLAIN;
        memcpy(result->path, reply.path, sizeof result->path);
    }
    return heat.outcome;
}

static enum qt_turn take_sample(void *context, int index, struct qt_sample *sample) {
    struct heat *heat = context;
    struct qt_result *result = &heat->field->results[index];
    const int repeats = (int)fmin(ceil(SAMPLE_SECONDS / result->seconds), QT_MAX_REPEATS);
    struct qt_reply reply;
    const enum qt_turn turn = ask(heat, result, repeats, &reply);
    if (turn != QT_TURN_TAKEN)
        return turn;
    *sample = sample_of(heat, reply.lap, repeats);
    result->seconds = fmin(result->seconds, sample->seconds);
    heat->lab->samples++;
    heat->lab->disturbed_samples += sample->disturbed;
    return turn;
}

static double read_clock(void *context) {
    (void)context;
    return qt_now();
}

// The planner needs the best of each way to hold a tensor, and a report each way of each ggml.
static int league_of(const struct qt_candidate *candidate) {
    if (candidate->kind == QT_KIND_VARIANT)
        return candidate->variant->layout;
    return QT_LAYOUT_COUNT + (int)candidate->kind * QT_MAX_GGML + candidate->host;
}

static bool is_probe(const struct qt_result *result) {
    return result->candidate.kind == QT_KIND_PEAK || result->candidate.kind == QT_KIND_READ;
}

static struct qt_entrant enter(const struct qt_result *result) {
    return (struct qt_entrant){.league = league_of(&result->candidate),
                               .kept = result->kept,
                               .aside = is_probe(result),
                               .absent = *result->failure || result->as_plain,
                               .count = result->warm,
                               .samples = {{result->seconds, result->seconds, .disturbed = true}}};
}

static void conclude(const struct heat *heat, const struct qt_race *race) {
    const struct qt_subject *subject = &heat->trial->subject;
    for (int i = 0; i < heat->field->count; i++) {
        struct qt_result *result = &heat->field->results[i];
        const struct qt_estimate estimate = qt_estimate_of(race, i);
        result->seconds = estimate.seconds;
        result->spread = estimate.spread;
        result->samples = estimate.samples;
        if (!is_probe(result))
            result->seconds *=
                (double)subject->group->m / (double)(subject->rows * subject->matrices);
        if (result->as_plain) {
            const struct qt_candidate own = result->candidate;
            *result = *qt_field_find(
                heat->field, (struct qt_candidate){.kind = QT_KIND_PLAIN, .host = own.host});
            result->candidate = own;
            result->as_plain = true;
        }
    }
}

enum qt_outcome qt_lab_measure(struct qt_lab *lab, const struct qt_trial *trial,
                               struct qt_field *field, double allowance) {
    const double start = qt_now();
    struct heat heat = {lab, trial, field, qt_lab_check(lab, trial, field)};
    if (heat.outcome != QT_OUTCOME_DONE || !field->count)
        return heat.outcome;
    struct qt_entrant *entrants = qt_need(calloc(field->count, sizeof *entrants));
    for (int i = 0; i < field->count; i++)
        entrants[i] = enter(&field->results[i]);
    // Setting up must not leave the race itself with nothing.
    const double left = fmax(allowance - (qt_now() - start), allowance / 2);
    const struct qt_race race = {entrants, field->count, left, read_clock, take_sample, &heat};
    if (qt_run_race(&race))
        conclude(&heat, &race);
    free(entrants);
    return heat.outcome;
}
