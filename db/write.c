// Stores rows. What could not be read back is never written.
#include "db/write.h"

#include <time.h>

#include "db/id.h"
#include "db/row.h"
#include "db/schema.h"

#define TEXT_OF(number) #number
#define AS_TEXT(number) TEXT_OF(number)
#define BUSY AS_TEXT(QT_BUSY_SHARE)

// Race y replaces an earlier race x of its case if it is no worse in any way: it was no busier, and
// it has timed the same code and seen the same failures. The relation is transitive, so what is
// left does not depend on the order of adding. ?1 is a race that counts as the latest, or NULL.
#define REMOVE_REPLACED                                                                            \
    "DELETE FROM race AS x WHERE x.id IS NOT ?1 AND EXISTS (SELECT 1 FROM race AS y "              \
    "INDEXED BY race_by_case WHERE "                                                               \
    "(y.machine, y.operation, y.dimensions, y.threads) = "                                         \
    "(x.machine, x.operation, x.dimensions, x.threads) AND "                                       \
    "((y.measured_at, y.id) > (x.measured_at, x.id) OR y.id = ?1) AND "                            \
    "y.optimized >= x.optimized AND (y.busy > " BUSY ") <= (x.busy > " BUSY ") AND "               \
    "NOT EXISTS (SELECT 1 FROM time AS t WHERE t.race = x.id AND "                                 \
    "NOT EXISTS (SELECT 1 FROM time AS u WHERE "                                                   \
    "(u.race, u.candidate, u.revision) = (y.id, t.candidate, t.revision) AND "                     \
    "(t.failure IS NULL OR u.failure IS NOT NULL))))"

// The case of race ?2.
#define OF_CASE                                                                                    \
    "(machine, operation, dimensions, threads) = "                                                 \
    "(SELECT machine, operation, dimensions, threads FROM race WHERE id = ?2)"

int64_t qt_db_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

static bool may_store(struct qt_db *db, const char *absurd) {
    return !absurd || qt_db_fail(db, "will not store an absurd %s", absurd);
}

static void bind_text(sqlite3_stmt *statement, int index, const char *text) {
    sqlite3_bind_text(statement, index, text, -1, SQLITE_STATIC);
}

static uint64_t hash_of_time(const struct qt_db_time *time) {
    const double numbers[] = {time->seconds, time->spread, time->samples, time->second_seconds};
    uint64_t hash = qt_hash_bytes(QT_EMPTY_HASH, numbers, sizeof numbers);
    hash = qt_hash_text(qt_hash_text(hash, time->candidate), time->revision);
    return qt_hash_text(hash, time->failure ? time->failure : "");
}

// The id comes from the content, so files merge without renumbering. The times' hashes are summed,
// because their order means nothing.
static void identify(const struct qt_db_race *race, const char *dimensions, char id[QT_ID_SIZE]) {
    uint64_t times = 0;
    for (int i = 0; i < race->time_count; i++)
        times += hash_of_time(&race->times[i]);
    const double numbers[] = {race->threads, race->optimized, (double)race->measured_at,
                              race->busy};
    const char *const texts[] = {race->machine, race->operation, dimensions, race->build,
                                 race->host ? race->host : ""};
    uint64_t hash = qt_hash_bytes(QT_EMPTY_HASH, &times, sizeof times);
    hash = qt_hash_bytes(hash, numbers, sizeof numbers);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        hash = qt_hash_text(hash, texts[i]);
    qt_hash_id(hash, id);
}

static bool insert_time(struct qt_db *db, const char *race, const struct qt_db_time *time) {
    sqlite3_stmt *insert = qt_db_statement(db, "REPLACE INTO time (race, " QT_TIME_COLUMNS
                                               ") VALUES (?,?,?,?,?,?,?,?)");
    if (!insert || !may_store(db, qt_absurd_in_time(time)))
        return false;
    bind_text(insert, 1, race);
    bind_text(insert, 2, time->candidate);
    bind_text(insert, 3, time->revision);
    sqlite3_bind_double(insert, 4, time->seconds);
    sqlite3_bind_double(insert, 5, time->spread);
    sqlite3_bind_int(insert, 6, time->samples);
    bind_text(insert, 7, time->failure);
    sqlite3_bind_double(insert, 8, time->second_seconds);
    return qt_db_step(db, insert);
}

// Sets `id`, and `is_new` unless the file has that race.
static bool insert_race(struct qt_db *db, const struct qt_db_race *race, char id[QT_ID_SIZE],
                        bool *is_new) {
    sqlite3_stmt *insert = qt_db_statement(db, "INSERT OR IGNORE INTO race (" QT_RACE_COLUMNS
                                               ", id) VALUES (?,?,?,?,?,?,?,?,?,?)");
    if (!insert || !may_store(db, qt_absurd_in_race(race)))
        return false;
    char dimensions[QT_MAX_DIMENSIONS_TEXT];
    qt_dimensions_text(race, dimensions);
    identify(race, dimensions, id);
    bind_text(insert, 1, race->machine);
    bind_text(insert, 2, race->operation);
    bind_text(insert, 3, dimensions);
    sqlite3_bind_int(insert, 4, race->threads);
    bind_text(insert, 5, race->build);
    sqlite3_bind_int(insert, 6, race->optimized);
    bind_text(insert, 7, race->host);
    sqlite3_bind_int64(insert, 8, race->measured_at);
    sqlite3_bind_double(insert, 9, race->busy);
    bind_text(insert, 10, id);
    bool ok = qt_db_step(db, insert);
    *is_new = sqlite3_changes(db->sql) > 0;
    for (int i = 0; ok && *is_new && i < race->time_count; i++)
        ok = insert_time(db, id, &race->times[i]);
    return ok;
}

static bool run_on_races(struct qt_db *db, const char *sql, const char *first, const char *second) {
    sqlite3_stmt *statement = qt_db_statement(db, sql);
    if (!statement)
        return false;
    bind_text(statement, 1, first);
    bind_text(statement, 2, second);
    return qt_db_step(db, statement);
}

// A race's times go with it, by their foreign key.
static bool remove_replaced_in_case(struct qt_db *db, const char *latest, const char *id) {
    return run_on_races(db, REMOVE_REPLACED " AND " OF_CASE, latest, id);
}

bool qt_db_remove_replaced(struct qt_db *db) {
    return qt_db_execute(db, REMOVE_REPLACED);
}

static bool note_row(sqlite3_value **values, void *found) {
    (void)values;
    return *(bool *)found = true;
}

bool qt_db_add_race(struct qt_db *db, const struct qt_db_race *race, int64_t *added) {
    char id[QT_ID_SIZE];
    bool is_new, stays = false;
    sqlite3_stmt *find = qt_db_statement(db, "SELECT 1 FROM race WHERE id = ?");
    if (!find || !insert_race(db, race, id, &is_new))
        return false;
    bind_text(find, 1, id);
    if (is_new &&
        !(remove_replaced_in_case(db, NULL, id) && qt_db_walk(db, find, note_row, &stays)))
        return false;
    *added += stays ? race->time_count : 0;
    return true;
}

static bool put_limit(struct qt_db *db, const char *sql, const struct qt_db_limit *limit) {
    sqlite3_stmt *insert = qt_db_statement(db, sql);
    if (!insert || !may_store(db, qt_absurd_in_limit(limit)))
        return false;
    bind_text(insert, 1, limit->machine);
    bind_text(insert, 2, limit->name);
    sqlite3_bind_int(insert, 3, limit->threads);
    sqlite3_bind_double(insert, 4, limit->value);
    sqlite3_bind_int64(insert, 5, limit->measured_at);
    return qt_db_step(db, insert);
}

#define INTO_LIMIT "INTO machine_limit (" QT_LIMIT_COLUMNS ") VALUES (?,?,?,?,?) "

bool qt_db_add_limit(struct qt_db *db, const struct qt_db_limit *limit) {
    return put_limit(db,
                     "INSERT " INTO_LIMIT "ON CONFLICT (machine, name, threads) DO UPDATE SET "
                     "(value, measured_at) = (?4, ?5) WHERE (?5, ?4) > (measured_at, value)",
                     limit);
}

static bool put_finding(struct qt_db *db, const char *sql, const struct qt_db_finding *finding) {
    sqlite3_stmt *insert = qt_db_statement(db, sql);
    if (!insert || !may_store(db, qt_absurd_in_finding(finding)))
        return false;
    char figures[QT_MAX_FIGURES_TEXT];
    qt_figures_text(finding, figures);
    const char *const texts[] = {finding->machine,  finding->kind, finding->subject,
                                 finding->revision, finding->note, figures};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        bind_text(insert, (int)i + 1, texts[i]);
    sqlite3_bind_int64(insert, 7, finding->measured_at);
    return qt_db_step(db, insert);
}

#define INTO_FINDING "INTO finding (" QT_FINDING_COLUMNS ") VALUES (?,?,?,?,?,?,?) "

bool qt_db_add_finding(struct qt_db *db, const struct qt_db_finding *finding) {
    return put_finding(db,
                       "INSERT " INTO_FINDING "ON CONFLICT (machine, kind, subject) DO UPDATE SET "
                       "(revision, note, figures, measured_at) = (?4, ?5, ?6, ?7) "
                       "WHERE (?7, ?4, ?5, ?6) > (measured_at, revision, note, figures)",
                       finding);
}

bool qt_db_add_name(struct qt_db *db, const struct qt_db_name *name) {
    static const char machine[] =
        "INSERT INTO machine (key, name, identity) VALUES (?, ?, ?) ON CONFLICT (key) "
        "DO UPDATE SET (name, identity) = (?2, ?3) WHERE (?2, ?3) > (name, identity)";
    static const char host[] = "INSERT INTO host (id, name) VALUES (?, ?) ON CONFLICT (id) "
                               "DO UPDATE SET name = ?2 WHERE ?2 > name";
    sqlite3_stmt *insert = qt_db_statement(db, name->identity ? machine : host);
    if (!insert || !may_store(db, qt_absurd_in_name(name)))
        return false;
    bind_text(insert, 1, name->id);
    bind_text(insert, 2, name->name);
    if (name->identity)
        bind_text(insert, 3, name->identity);
    return qt_db_step(db, insert);
}

bool qt_db_store_race(struct qt_db *db, const struct qt_db_race *race,
                      const struct qt_db_name *machine, const struct qt_db_name *host_or_null) {
    static const char lift_failures[] =
        "DELETE FROM time WHERE failure IS NOT NULL AND race != ?1 AND "
        "race IN (SELECT id FROM race WHERE " OF_CASE ") AND "
        "(candidate, revision) IN (SELECT candidate, revision FROM time WHERE race = ?1)";
    char id[QT_ID_SIZE];
    return qt_db_end(db, qt_db_begin(db) && qt_db_migrate(db) && qt_db_add_name(db, machine) &&
                             (!host_or_null || qt_db_add_name(db, host_or_null)) &&
                             insert_race(db, race, id, &(bool){0}) &&
                             run_on_races(db, lift_failures, id, id) &&
                             remove_replaced_in_case(db, id, id));
}

bool qt_db_store_limit(struct qt_db *db, const struct qt_db_limit *limit,
                       const struct qt_db_name *machine) {
    return qt_db_end(db, qt_db_begin(db) && qt_db_migrate(db) && qt_db_add_name(db, machine) &&
                             put_limit(db, "REPLACE " INTO_LIMIT, limit));
}

bool qt_db_store_finding(struct qt_db *db, const struct qt_db_finding *finding,
                         const struct qt_db_name *machine) {
    return qt_db_end(db, qt_db_begin(db) && qt_db_migrate(db) && qt_db_add_name(db, machine) &&
                             put_finding(db, "REPLACE " INTO_FINDING, finding));
}
