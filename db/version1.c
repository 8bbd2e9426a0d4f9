#include "db/version1.h"

#include <stdlib.h>
#include <string.h>

#include "db/row.h"

#define OPERATION "matmul"
#define COLUMNS                                                                                    \
    "machine, format, m, k, experts, threads, n, measured_at, "                                    \
    "variant, revision, seconds, spread, samples, failure"
#define IN_ORDER                                                                                   \
    "ORDER BY machine, format, m, k, experts, threads, n, measured_at, variant, revision"

enum { MACHINE, FORMAT, M, K, EXPERTS, THREADS, N, MEASURED_AT, TIME };

static const char *const size_names[] = {"m", "k", "experts", "n"};
enum { SIZES = sizeof size_names / sizeof *size_names };

// Multiply-adds per second on one thread: hundreds of times what any core does.
#define MAX_SPEED 1e15

// A row's race, without times and with no build yet.
static struct qt_db_race race_from(sqlite3_value **values) {
    static const int size_columns[SIZES] = {M, K, EXPERTS, N};
    struct qt_db_race race = {.machine = qt_text_from(values[MACHINE]),
                              .operation = OPERATION,
                              .format = qt_text_from(values[FORMAT]),
                              .size_count = SIZES,
                              .threads = qt_int_from(values[THREADS]),
                              .build = "unknown",
                              .optimized = true,
                              .measured_at = qt_integer_from(values[MEASURED_AT])};
    for (int i = 0; i < SIZES; i++) {
        strcpy(race.sizes[i].name, size_names[i]);
        race.sizes[i].value = qt_integer_from(values[size_columns[i]]);
    }
    return race;
}

bool qt_version1_sizes_of(const struct qt_db_race *race, struct qt_version1_sizes *sizes) {
    if (strcmp(race->operation, OPERATION) != 0 || race->size_count != SIZES)
        return false;
    for (int i = 0; i < SIZES; i++)
        if (strcmp(race->sizes[i].name, size_names[i]) != 0)
            return false;
    const struct qt_db_size *at = race->sizes;
    *sizes = (struct qt_version1_sizes){at[0].value, at[1].value, at[3].value, at[2].value == 1};
    return sizes->m > 0 && sizes->k > 0 && sizes->n > 0 && at[2].value == sizes->experts;
}

static const char *absurd_in(const struct qt_db_race *race, const struct qt_db_time *time) {
    struct qt_version1_sizes s;
    const char *absurd = qt_absurd_in_race(race);
    if (absurd || !qt_version1_sizes_of(race, &s))
        return absurd ? absurd : "shape";
    if (!time->failure && time->seconds < (double)s.m * s.k * s.n / race->threads / MAX_SPEED)
        return "time";
    return qt_absurd_in_time(time);
}

// The race whose rows are being gathered. It owns its texts.
struct gathering {
    struct qt_db *db;
    qt_race_visitor *visit;
    void *context;
    struct qt_db_race race;
    char machine[QT_MAX_TEXT + 1], format[QT_MAX_TEXT + 1];
    struct qt_time_list list;
};

static bool is_same_race(const struct qt_db_race *a, const struct qt_db_race *b) {
    for (int i = 0; i < SIZES; i++)
        if (a->sizes[i].value != b->sizes[i].value)
            return false;
    return a->measured_at == b->measured_at && a->threads == b->threads &&
           !strcmp(a->format, b->format) && !strcmp(a->machine, b->machine);
}

// A variant's revision was that of the whole build, and a handoff's was the host's id.
static bool deliver(struct gathering *g) {
    g->race.times = g->list.times;
    g->race.time_count = g->list.count;
    for (const struct qt_db_time *at = g->list.times; at < g->list.times + g->list.count; at++) {
        const bool is_handoff = !strncmp(at->candidate, "handoff/", strlen("handoff/"));
        *(is_handoff ? &g->race.host : &g->race.build) = at->revision;
    }
    const bool ok = g->visit(&g->race, g->context);
    qt_time_list_clear(&g->list);
    return ok;
}

static bool gather(sqlite3_value **values, void *context) {
    struct gathering *g = context;
    const struct qt_db_race race = race_from(values);
    const struct qt_db_time time = qt_version1_time_from(values + TIME);
    if (!qt_db_accept(g->db, absurd_in(&race, &time)) ||
        (g->list.count && !is_same_race(&race, &g->race) && !deliver(g)))
        return false;
    if (!g->list.count) {
        g->race = race;
        g->race.machine = strcpy(g->machine, race.machine);
        g->race.format = strcpy(g->format, race.format);
    }
    return qt_time_list_add(g->db, &g->list, &time);
}

bool qt_version1_races(struct qt_db *db, const char *machine, qt_race_visitor *visit,
                       void *context) {
    struct gathering g = {.db = db, .visit = visit, .context = context};
    sqlite3_stmt *select =
        qt_db_select(db, machine, "SELECT " COLUMNS " FROM measurement " IN_ORDER,
                     "SELECT " COLUMNS " FROM measurement WHERE machine = ? " IN_ORDER);
    const bool ok = qt_db_walk(db, select, gather, &g) && (!g.list.count || deliver(&g));
    qt_time_list_free(&g.list);
    return ok;
}

static void is_absurd(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_db_race race = race_from(values);
    const struct qt_db_time time = qt_version1_time_from(values + TIME);
    sqlite3_result_int(call, absurd_in(&race, &time) != NULL);
}

bool qt_version1_remove_absurd(struct qt_db *db) {
    return qt_db_define(db, "is_absurd_measurement", is_absurd, NULL) &&
           qt_db_execute(db, "DELETE FROM measurement WHERE is_absurd_measurement(" COLUMNS ")");
}

// Each such row becomes a race of its own, with its values as they are. The race names no build,
// and so stays absurd whatever was wrong with the row.
bool qt_version1_move_absurd(struct qt_db *db) {
#define ABSURD_ROWS                                                                                \
    "(SELECT 'absurd ' || row_number() OVER (" IN_ORDER ") AS id, * FROM measurement "             \
    "WHERE is_absurd_measurement(" COLUMNS "))"
    return qt_db_define(db, "is_absurd_measurement", is_absurd, NULL) &&
           qt_db_execute(
               db,
               "INSERT INTO race (id, " QT_RACE_COLUMNS ") SELECT id, machine, '" OPERATION "', "
               "'m=' || m || ' k=' || k || ' experts=' || experts || ' n=' || n || ' format=' || "
               "format, "
               "threads, '', 1, NULL, measured_at, 0 FROM " ABSURD_ROWS ";"
               "INSERT INTO time (race, candidate, revision, seconds, spread, samples, failure) "
               "SELECT id, variant, revision, seconds, spread, samples, failure "
               "FROM " ABSURD_ROWS) &&
           qt_version1_remove_absurd(db);
}
