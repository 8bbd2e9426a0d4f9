#include "dispatch/plan/load.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "db/path.h"
#include "dispatch/machine/machine.h"
#include "dispatch/plan/records.h"

struct loading {
    struct qt_races *races;
    struct qt_db *db;
    int capacity;
    int unknown_rows;     // of operations, formats and variants that only another release has
    int unoptimized_rows; // that this build must not use
};

static bool out_of_memory(struct loading *loading) {
    return qt_db_fail(loading->db, "%s", strerror(ENOMEM));
}

// This very build cannot have measured what it does not know, so the file has been tampered with.
static bool pass_over(struct loading *loading, const struct qt_db_race *race,
                      const struct qt_db_time *time) {
    loading->unknown_rows++;
    return strcmp(time->revision, qt_build_revision()) != 0 ||
           qt_db_fail(loading->db, "unknown variant \"%s\" for %s; " QT_PRUNE_HINT, time->candidate,
                      race->format);
}

// A fresh failure takes the place of a stale one.
static bool note_failure(struct loading *loading, const struct qt_shape *shape,
                         const struct qt_time *time, const char *cause) {
    struct qt_races *races = loading->races;
    struct qt_failure *failure = qt_failure_of(races, time->candidate, shape->format);
    if (failure && !failure->stale)
        return true;
    if (!failure) {
        void *grown = reallocarray(races->failures, races->failure_count + 1, sizeof *failure);
        if (!grown)
            return out_of_memory(loading);
        races->failures = grown;
        failure = &races->failures[races->failure_count++];
    }
    *failure =
        (struct qt_failure){shape->operation, shape->format, time->candidate, time->stale, ""};
    snprintf(failure->cause, sizeof failure->cause, "%s", cause);
    return true;
}

static bool load_time(struct loading *loading, const struct qt_db_race *record,
                      const struct qt_db_time *row, struct qt_race *race) {
    const struct qt_candidate *candidate =
        qt_candidate_named(race->shape.operation, row->candidate);
    if (!candidate || !candidate->formats[race->shape.format])
        return pass_over(loading, record, row);
    const char *host = loading->races->host.id;
    const struct qt_time time = {
        .candidate = candidate,
        .seconds = row->seconds,
        .second_seconds = row->second_seconds,
        .error = qt_standard_error(row->spread, row->samples),
        .stale = candidate->is_handoff ? *host && strcmp(row->revision, host) != 0
                                       : !qt_is_current(candidate, row->revision),
        .failed = row->failure != NULL,
    };
    // Should a race hold several revisions of a candidate, they come one after another.
    struct qt_time *last = race->count ? &race->times[race->count - 1] : NULL;
    if (!last || last->candidate != candidate)
        race->times[race->count++] = time;
    else if (last->stale)
        *last = time;
    return !time.failed || note_failure(loading, &race->shape, &time, row->failure);
}

static bool add_race(struct loading *loading, const struct qt_race *race) {
    struct qt_races *races = loading->races;
    if (races->count == loading->capacity) {
        loading->capacity = 2 * races->count + 128;
        void *grown = reallocarray(races->at, loading->capacity, sizeof *race);
        if (!grown)
            return out_of_memory(loading);
        races->at = grown;
    }
    races->at[races->count++] = *race;
    return true;
}

static bool load_race(const struct qt_db_race *record, void *context) {
    struct loading *loading = context;
    if (!record->optimized && qt_build_is_optimized()) {
        loading->unoptimized_rows += record->time_count;
        return true;
    }
    struct qt_race race = {.threads = record->threads,
                           .measured_at = record->measured_at,
                           .disturbed = record->busy,
                           .busy = record->busy > QT_BUSY_SHARE};
    bool ok = true;
    if (!qt_recorded_case(record, &race.shape, &race.n)) {
        for (int i = 0; ok && i < record->time_count; i++)
            ok = pass_over(loading, record, &record->times[i]);
        return ok;
    }
    struct qt_label text;
    const char *absurd = qt_absurd_in_case(record, &race.shape, race.n, &text);
    if (absurd)
        return qt_db_fail(loading->db, "a row has an absurd %s; " QT_PRUNE_HINT, absurd);
    race.times = reallocarray(NULL, record->time_count, sizeof *race.times);
    if (!race.times)
        return out_of_memory(loading);
    for (int i = 0; ok && i < record->time_count; i++)
        ok = load_time(loading, record, &record->times[i], &race);
    if (ok && race.count && (ok = add_race(loading, &race)))
        return true;
    free(race.times);
    return ok;
}

static bool load_veto(const struct qt_db_finding *finding, void *context) {
    struct qt_races *races = ((struct loading *)context)->races;
    if (strcmp(finding->kind, QT_VETO) != 0)
        return true;
    void *grown = reallocarray(races->vetoes, races->veto_count + 1, sizeof *races->vetoes);
    if (!grown)
        return out_of_memory(context);
    races->vetoes = grown;
    struct qt_veto *veto = &races->vetoes[races->veto_count++];
    snprintf(veto->subject.text, sizeof veto->subject.text, "%s", finding->subject);
    veto->until = finding->measured_at;
    races->last_veto = QT_MAX(races->last_veto, veto->until);
    return true;
}

static bool load_parameters(const struct qt_db_finding *finding, void *context) {
    struct qt_races *races = context;
    qt_add_finding(&races->found, finding, races->last_veto);
    return true;
}

static void describe_rows(const struct loading *loading, const struct qt_machine *machine) {
    struct qt_races_status *status = &loading->races->status;
    struct qt_error *message = &status->message;
    if (!status->rows)
        qt_fail(message, "%s has no %srows for this kind of machine (%s)", status->path,
                loading->unknown_rows || loading->unoptimized_rows ? "usable " : "", machine->key);
    else
        qt_fail(message, "%d measurement%s from %s", status->rows, status->rows == 1 ? "" : "s",
                status->path);
    if (status->stale_rows)
        qt_fail(message, "%s, %d of them stale (tune again)", message->text, status->stale_rows);
    if (status->rows && loading->unknown_rows)
        qt_fail(message, "%s; %d more are of unknown variants", message->text,
                loading->unknown_rows);
    if (loading->unoptimized_rows)
        qt_fail(message, "%s; %d of an unoptimized build are not used", message->text,
                loading->unoptimized_rows);
}

static void load_file(struct qt_races *races, const char *path, enum qt_db_mode mode) {
    struct qt_races_status *status = &races->status;
    struct loading loading = {.races = races};
    struct qt_machine machine;
    snprintf(status->path, sizeof status->path, "%s", path);
    status->fault = !qt_this_machine(&machine, &status->message);
    if (!status->fault && !(qt_db_open(path, mode, &loading.db) &&
                            qt_db_findings(loading.db, machine.key, load_veto, &loading) &&
                            qt_db_findings(loading.db, machine.key, load_parameters, races) &&
                            qt_db_races(loading.db, machine.key, load_race, &loading)))
        status->fault = !qt_fail(&status->message, "%s", qt_db_error(loading.db));
    qt_db_close(loading.db);
    if (status->fault) {
        qt_races_clear(races);
        return;
    }
    races->threads = machine.thread_counts[0].threads;
    qt_races_keep_best(races);
    describe_rows(&loading, &machine);
}

static bool is_absent(const char *path) {
    return access(path, F_OK) && (errno == ENOENT || errno == ENOTDIR);
}

void qt_races_load(struct qt_races *races, enum qt_db_mode mode) {
    struct qt_races_status *status = &races->status;
    const char *named = races->settings.db;
    if (*named) {
        load_file(races, named, mode);
        if (status->fault && is_absent(named))
            qt_fail(&status->message, "no database at %s", named);
    } else {
        char path[PATH_MAX];
        const bool has_home = qt_db_user_path(path);
        qt_fail(&status->message, "no database at %s", has_home ? path : QT_DB_SYSTEM_PATH);
        if (has_home && !is_absent(path))
            load_file(races, path, mode);
        if (!status->rows && !status->fault && !is_absent(QT_DB_SYSTEM_PATH))
            load_file(races, QT_DB_SYSTEM_PATH, mode);
    }
    status->cause = status->message;
    if (!status->rows)
        qt_fail(&status->message, "%s; using built-in defaults", status->message.text);
}
