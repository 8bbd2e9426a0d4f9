#include "dispatch/plan_table.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The standard error of a median is about twice the median absolute deviation over the root of
// the samples. Fewer than three samples have no deviation to speak of.
#define ERROR_PER_SPREAD 2.0
#define ERROR_OF_FEW_SAMPLES 0.05

static const char *const handoff_names[QT_HANDOFF_COUNT] = {QT_HANDOFF_VECDOT, QT_HANDOFF_HOST};

static int candidate_count(void) {
    return qt_matmul_variant_count() + QT_HANDOFF_COUNT;
}

static const char *candidate_name(int candidate) {
    const int handoff = candidate - qt_matmul_variant_count();
    return handoff < 0 ? qt_matmul_variant_at(candidate)->name : handoff_names[handoff];
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct qt_name *)a)->text, ((const struct qt_name *)b)->text);
}

// Every row is looked up here, among a hundred names that start alike.
static int candidate_named(const struct qt_planner *planner, const char *name) {
    const struct qt_name *found = bsearch(&(struct qt_name){.text = name}, planner->names,
                                          candidate_count(), sizeof *found, by_name);
    return found ? found->candidate : -1;
}

bool qt_planner_allows(const struct qt_planner *planner, const struct qt_matmul_variant *variant,
                       enum qt_format_id format) {
    return qt_matmul_variant_applies(variant, format, planner->settings.allowed) &&
           !(planner->status.failed_rows &&
             planner->failed_formats[candidate_named(planner, variant->name)] >> format & 1);
}

bool qt_planner_allows_handoff(const struct qt_planner *planner, int handoff,
                               enum qt_format_id format) {
    return planner->host.present &&
           !(planner->status.failed_rows &&
             planner->failed_formats[qt_matmul_variant_count() + handoff] >> format & 1);
}

struct qt_place qt_place_of(const struct qt_shape *shape, int64_t n, int threads) {
    return (struct qt_place){log2f(shape->m), log2f(shape->k), log2f(n), log2f(threads),
                             shape->experts};
}

static bool same_cell(const struct qt_timing *a, const struct qt_timing *b) {
    return a->n == b->n && a->threads == b->threads && a->shape.format == b->shape.format &&
           a->shape.m == b->shape.m && a->shape.k == b->shape.k &&
           a->shape.experts == b->shape.experts;
}

struct loading {
    struct qt_planner *planner;
    const char *path;
    int capacity;
    int format;       // of the last row, and so mostly of the next
    int retired_rows; // of formats and variants that only another release has
};

static bool out_of_memory(const struct loading *loading, struct qt_error *error) {
    return qt_fail(error, "%s: %s", loading->path, strerror(ENOMEM));
}

// A candidate's rows of several revisions come one after another.
static bool add_timing(struct loading *loading, const struct qt_timing *timing,
                       struct qt_error *error) {
    struct qt_planner *planner = loading->planner;
    const int count = planner->status.rows;
    struct qt_timing *last = count ? &planner->timings[count - 1] : NULL;
    if (last && last->name == timing->name && same_cell(last, timing)) {
        if (last->stale == timing->stale ? timing->measured_at > last->measured_at : last->stale)
            *last = *timing;
        return true;
    }
    if (!planner->timings || count == loading->capacity) {
        loading->capacity = 2 * count + 1024;
        void *grown = reallocarray(planner->timings, loading->capacity, sizeof *timing);
        if (!grown)
            return out_of_memory(loading, error);
        planner->timings = grown;
    }
    planner->timings[planner->status.rows++] = *timing;
    return true;
}

static int format_spelt(const char *name, int likeliest) {
    if (likeliest >= 0 && !strcmp(name, qt_formats[likeliest].name))
        return likeliest;
    const int format = qt_format_named(name);
    return format >= 0 && !strcmp(name, qt_formats[format].name) ? format : -1;
}

static bool is_known(int format, int candidate) {
    const struct qt_matmul_variant *variant = qt_matmul_variant_at(candidate);
    return format >= 0 && candidate >= 0 &&
           (!variant || qt_matmul_variant_applies(variant, format, UINT32_MAX));
}

static bool fits_format(int64_t k, int format) {
    return k % qt_formats[format].block == 0 && k <= QT_MAX_DEPTH;
}

bool qt_planner_knows(const struct qt_measurement *row) {
    const int format = format_spelt(row->format, -1);
    int candidate = candidate_count() - 1;
    while (candidate >= 0 && strcmp(row->variant, candidate_name(candidate)) != 0)
        candidate--;
    return is_known(format, candidate) && fits_format(row->k, format);
}

static bool load_row(const struct qt_measurement *row, void *context, struct qt_error *error) {
    struct loading *loading = context;
    const int format = loading->format = format_spelt(row->format, loading->format);
    const int candidate = candidate_named(loading->planner, row->variant);
    const struct qt_matmul_variant *variant = qt_matmul_variant_at(candidate);
    const bool this_release = !strcmp(row->revision, qt_variant_revision());
    if (!is_known(format, candidate)) {
        loading->retired_rows++;
        return !this_release || qt_fail(error, "%s: unknown variant \"%s\" for %s; " QT_PRUNE_HINT,
                                        loading->path, row->variant, row->format);
    }

    if (!fits_format(row->k, format))
        return qt_fail(error,
                       "%s: absurd shape: %s cannot have rows of %lld weights; " QT_PRUNE_HINT,
                       loading->path, row->format, (long long)row->k);

    const char *host = loading->planner->host.id;
    const double deviation = ERROR_PER_SPREAD * row->spread / sqrt(QT_MAX(row->samples, 1));
    const struct qt_timing timing = {
        .shape = {format, row->m, row->k, row->experts},
        .threads = row->threads,
        .n = row->n,
        .variant = variant,
        .name = candidate_name(candidate),
        .seconds = row->seconds,
        .error = row->samples < 3 ? fmax(deviation, ERROR_OF_FEW_SAMPLES) : deviation,
        .measured_at = row->measured_at,
        .stale = variant ? !this_release : *host && strcmp(row->revision, host) != 0,
        .failed = row->failure != NULL,
    };
    return add_timing(loading, &timing, error);
}

// One failure bars a candidate for the whole format. A stale one does so until the present code
// has been seen to work.
static void find_failures(struct qt_planner *planner) {
    const struct qt_timing *end = planner->timings + planner->status.rows;
    for (const struct qt_timing *timing = planner->timings; timing < end; timing++) {
        planner->status.stale_rows += timing->stale;
        planner->status.failed_rows += timing->failed;
    }
    for (int candidate = 0; planner->status.failed_rows && candidate < candidate_count();
         candidate++) {
        const char *name = candidate_name(candidate);
        uint32_t fails = 0, once_failed = 0, works = 0;
        for (const struct qt_timing *timing = planner->timings; timing < end; timing++) {
            const uint32_t format = (uint32_t)(timing->name == name) << timing->shape.format;
            if (timing->failed)
                *(timing->stale ? &once_failed : &fails) |= format;
            else if (!timing->stale)
                works |= format;
        }
        planner->failed_formats[candidate] = fails | (once_failed & ~works);
    }
}

static void cover(struct qt_coverage *coverage, const struct qt_matmul_variant *variant) {
    coverage->layouts |= 1u << variant->layout;
    coverage->features |= variant->features;
}

static void find_cells(struct qt_planner *planner) {
    struct qt_cell *cell = NULL;
    for (int i = 0; i < planner->status.rows; i++) {
        struct qt_timing *timing = &planner->timings[i];
        const enum qt_format_id format = timing->shape.format;
        if (!cell || !same_cell(cell->timings, timing)) {
            const bool new_format = !cell || cell->timings->shape.format != format;
            cell = cell ? cell + 1 : planner->cells;
            *cell =
                (struct qt_cell){.timings = timing,
                                 .place = qt_place_of(&timing->shape, timing->n, timing->threads)};
            if (new_format) {
                planner->formats[format].cells = cell;
                planner->formats[format].count = 0;
            }
            planner->formats[format].count++;
        }
        cell->count++;

        const int handoff = timing->name == handoff_names[QT_HOST_CANDIDATE] ? QT_HOST_CANDIDATE
                                                                             : QT_VECDOT_CANDIDATE;
        timing->usable = !timing->failed &&
                         (timing->variant ? qt_planner_allows(planner, timing->variant, format)
                                          : qt_planner_allows_handoff(planner, handoff, format));
        if (timing->usable && timing->variant) {
            cover(&cell->all, timing->variant);
            if (qt_planner_forces(planner, timing->name))
                cover(&cell->forced, timing->variant);
        }
    }
}

static bool index_rows(const struct loading *loading, struct qt_error *error) {
    struct qt_planner *planner = loading->planner;
    if (!planner->status.rows)
        return true;
    planner->cells = reallocarray(NULL, planner->status.rows, sizeof *planner->cells);
    planner->failed_formats = calloc(candidate_count(), sizeof *planner->failed_formats);
    if (!planner->cells || !planner->failed_formats)
        return out_of_memory(loading, error);
    find_failures(planner);
    find_cells(planner);
    return true;
}

static void describe_rows(struct qt_planner_status *status, const struct qt_machine *machine,
                          int retired_rows) {
    struct qt_error *message = &status->message;
    if (!status->rows) {
        qt_fail(message, "%s has no %srows for this kind of machine (%s)", status->path,
                retired_rows ? "usable " : "", machine->key);
        return;
    }
    qt_fail(message, "%d measurement%s from %s", status->rows, status->rows == 1 ? "" : "s",
            status->path);
    if (status->stale_rows)
        qt_fail(message, "%s, %d of them stale (tune again)", message->text, status->stale_rows);
    if (retired_rows)
        qt_fail(message, "%s; %d more are of unknown variants", message->text, retired_rows);
}

static void load_file(struct qt_planner *planner, const char *path, enum qt_db_mode mode) {
    struct qt_planner_status *status = &planner->status;
    struct qt_error *error = &status->message;
    struct loading loading = {.planner = planner, .path = path};
    struct qt_machine machine;
    snprintf(status->path, sizeof status->path, "%s", path);

    struct qt_db *db = qt_db_open(path, mode, error);
    status->fault = !db || !qt_this_machine(&machine, error) ||
                    !qt_db_measurements(db, machine.key, load_row, &loading, error) ||
                    !index_rows(&loading, error);
    qt_db_close(db);
    if (status->fault) {
        status->rows = status->stale_rows = status->failed_rows = 0;
    } else {
        planner->threads = machine.thread_counts[0].threads;
        describe_rows(status, &machine, loading.retired_rows);
    }
}

static bool is_absent(const char *path) {
    return access(path, F_OK) && (errno == ENOENT || errno == ENOTDIR);
}

struct qt_planner *qt_planner_untuned(const struct qt_settings *settings,
                                      const struct qt_plan_host *host) {
    struct qt_planner *planner =
        calloc(1, sizeof *planner + candidate_count() * sizeof *planner->names);
    if (!planner)
        return NULL;
    for (int i = 0; i < candidate_count(); i++)
        planner->names[i] = (struct qt_name){candidate_name(i), i};
    qsort(planner->names, candidate_count(), sizeof *planner->names, by_name);
    planner->settings = *settings;
    planner->host = *host;
    planner->threads = 1;
    qt_fail(&planner->status.message, "using built-in defaults");
    return planner;
}

struct qt_planner *qt_planner_load(const struct qt_settings *settings,
                                   const struct qt_plan_host *host, enum qt_db_mode mode) {
    struct qt_planner *planner = qt_planner_untuned(settings, host);
    if (!planner)
        return NULL;
    struct qt_planner_status *status = &planner->status;
    char path[PATH_MAX];
    if (*settings->db) {
        load_file(planner, settings->db, mode);
        if (status->fault && is_absent(settings->db))
            qt_fail(&status->message, "no database at %s", settings->db);
    } else {
        const bool has_home = qt_db_user_path(path);
        qt_fail(&status->message, "no database at %s", has_home ? path : QT_DB_SYSTEM_PATH);
        if (has_home && !is_absent(path))
            load_file(planner, path, mode);
        if (!status->rows && !status->fault && !is_absent(QT_DB_SYSTEM_PATH))
            load_file(planner, QT_DB_SYSTEM_PATH, mode);
    }
    status->cause = status->message;
    if (!status->rows)
        qt_fail(&status->message, "%s; using built-in defaults", status->message.text);
    return planner;
}

void qt_planner_free(struct qt_planner *planner) {
    if (!planner)
        return;
    free(planner->timings);
    free(planner->cells);
    free(planner->failed_formats);
    free(planner);
}

const struct qt_planner_status *qt_planner_status(const struct qt_planner *planner) {
    return &planner->status;
}

const struct qt_timing *qt_planner_timings(const struct qt_planner *planner, int *count) {
    *count = planner->status.rows;
    return planner->timings;
}
