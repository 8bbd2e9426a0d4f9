#include "tuner/targets/recorded.h"

#include "dispatch/plan/records.h"
#include "dispatch/plan/workload.h"
#include "tuner/cli/options.h"
#include "tuner/cli/output.h"
#include "tuner/cli/shapes.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

static const double LEAST_SHARE = 0.001;
// A token's experts are computed in the graph, so their number is not recorded.
enum { USUAL_TOGETHER = 4, PRINTED_CASES = 12 };

// Until all are read, a case's share is its seconds.
static bool parse_case(json_t *line, struct qt_recorded_case *c) {
    struct qt_db_race race = {0};
    json_t *sizes, *size;
    const char *name;
    json_int_t n, threads, slices;
    if (json_unpack(line, "{ss ss so sI sI sI sF}", "operation", &race.operation, "format",
                    &race.format, "sizes", &sizes, "n", &n, "threads", &threads, "slices", &slices,
                    "seconds", &c->share) ||
        json_object_size(sizes) >= QT_DB_MAX_SIZES || n > QT_MAX_BATCH || threads < 1 ||
        threads > QT_MAX_THREAD_COUNT || !(c->share >= 0 && c->share < 1e12))
        return false;
    json_object_foreach(sizes, name, size) {
        struct qt_db_size *at = &race.sizes[race.size_count++];
        snprintf(at->name, sizeof at->name, "%s", name);
        at->value = json_integer_value(size);
        if (at->value < 0 || at->value > INT32_MAX)
            return false;
    }
    race.sizes[race.size_count++] = (struct qt_db_size){"n", n};
    race.threads = c->threads = (int)threads;
    c->n = (int)n;
    c->slices = (int)QT_MIN(QT_MAX(slices, 1), USUAL_TOGETHER);
    return qt_recorded_case(&race, &c->shape, &(int64_t){0}) &&
           !qt_absurd_in_case(&race, &c->shape, n, &(struct qt_label){""});
}

static bool take_line(const char *text, struct qt_recording *recording) {
    json_t *line = json_loads(text, 0, NULL);
    const char *library = json_string_value(json_object_get(line, "ggml"));
    struct qt_recorded_case c;
    const bool ok = library || parse_case(line, &c);
    if (library) {
        char *copy = qt_text("%s", library);
        snprintf(recording->ggml, sizeof recording->ggml, "%s", dirname(copy));
        free(copy);
    }
    json_decref(line);
    if (library || !ok)
        return ok;
    for (struct qt_recorded_case *at = recording->at; at < recording->at + recording->count; at++)
        if (at->n == c.n && at->threads == c.threads && !qt_compare_shapes(&at->shape, &c.shape)) {
            at->share += c.share;
            return true;
        }
    recording->at = qt_need(reallocarray(recording->at, recording->count + 1, sizeof c));
    recording->at[recording->count++] = c;
    return true;
}

static int by_falling_share(const void *left, const void *right) {
    const struct qt_recorded_case *a = left, *b = right;
    return (a->share < b->share) - (a->share > b->share);
}

// A target's work stands for its share of the time, by which the tuner divides its own.
static void make_targets(const struct qt_recording *recording, struct qt_targets *targets) {
    targets->at = qt_need(calloc(recording->count, sizeof *targets->at));
    for (const struct qt_recorded_case *c = recording->at; c < recording->at + recording->count;
         c++) {
        struct qt_target *target = targets->at;
        while (target < targets->at + targets->count &&
               qt_compare_shapes(&target->shape, &c->shape))
            target++;
        if (target == targets->at + targets->count)
            targets->at[targets->count++] = (struct qt_target){
                c->shape, .token_share = qt_token_share(&c->shape), .together = c->slices};
        target->runs_per_token += c->share / c->shape.operation->multiply_adds(&c->shape, 1);
    }
    targets->all_count = targets->count;
}

int qt_recording_read(const char *path, struct qt_recording *recording,
                      struct qt_targets *targets) {
    *targets = (struct qt_targets){0};
    FILE *file = fopen(path, "re");
    if (!file)
        return qt_error("%s: %s", path, strerror(errno));
    bool ok = true;
    int number = 0;
    for (char text[2 * PATH_MAX]; ok && fgets(text, sizeof text, file); number++)
        ok = take_line(text, recording);
    fclose(file);
    if (!ok)
        return qt_error(
            "%s: line %d is no case that this qtune knows; QTUNE_RECORD writes such files", path,
            number);
    double seconds = 0;
    for (int i = 0; i < recording->count; i++)
        seconds += recording->at[i].share;
    if (!seconds)
        return qt_error("no case was recorded: the program must compute under the hook, and end "
                        "without being killed");
    qsort(recording->at, recording->count, sizeof *recording->at, by_falling_share);
    for (int i = 0; i < recording->count; i++)
        if ((recording->at[i].share /= seconds) < LEAST_SHARE && i)
            recording->count = i;
    make_targets(recording, targets);
    return QT_EXIT_DONE;
}

json_t *qt_recording_json(const struct qt_recording *recording) {
    json_t *list = json_array();
    for (const struct qt_recorded_case *c = recording->at; c < recording->at + recording->count;
         c++)
        json_array_append_new(
            list, qt_shape_json(&c->shape, json_pack("{s:s, s:i, s:i, s:f}", "operation",
                                                     c->shape.operation->name, "n", c->n, "threads",
                                                     c->threads, "share", c->share)));
    return list;
}

void qt_print_recording(const struct qt_recording *recording) {
    struct qt_table *table = qt_table_new("recorded|>n|>threads|>of the time");
    for (const struct qt_recorded_case *c = recording->at;
         c < recording->at + QT_MIN(recording->count, PRINTED_CASES); c++) {
        qt_table_cell(table, "%s", qt_shape_title(&c->shape).text);
        qt_table_cell(table, "%d", c->n);
        qt_table_cell(table, "%d", c->threads);
        qt_table_figure(table, 100 * c->share, 1, "%");
    }
    qt_table_print(table);
    if (recording->count > PRINTED_CASES)
        qt_line("and %d more", recording->count - PRINTED_CASES);
    putchar('\n');
}
