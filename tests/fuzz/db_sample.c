#include "tests/fuzz/db_sample.h"

#include <sqlite3.h>
#include <unistd.h>

#include "dispatch/machine/machine.h"
#include "dispatch/plan/records.h"
#include "tests/fuzz/fuzz.h"
#include "variants/matmul/variant.h"

static const char *candidate(int index) {
    if (index == 0)
        return QT_HANDOFF_HOST;
    if (index == 1)
        return QT_HANDOFF_VECDOT;
    enum qt_layout layout = index == 2 ? QT_NATIVE : QT_PACKED;
    const struct qt_matmul_variant *variant =
        qt_matmul_default_variant(QT_Q4_K, layout, 64, UINT32_MAX, false);
    REQUIRE(variant);
    return variant->candidate.name;
}

static void write_races(const char *path) {
    struct qt_machine machine;
    struct qt_error error;
    struct qt_db *db;
    REQUIRE(qt_db_open(path, QT_DB_CREATE, &db) && qt_this_machine(&machine, &error));
    const struct qt_db_name name = {machine.key, machine.name, machine.identity};
    for (int r = 0; r < SAMPLE_RACES; r++) {
        struct qt_db_time times[4];
        for (int i = 0; i < 4; i++)
            times[i] =
                (struct qt_db_time){candidate(i), i < 2 ? "host" : qt_build_revision(),
                                    1e-4 * (7 - i), 0.01, .samples = FIRST_SAMPLES + 4 * r + i};
        struct qt_db_race race = {.machine = machine.key,
                                  .threads = 1 + r / 2 % 2,
                                  .build = qt_build_revision(),
                                  .optimized = true,
                                  .host = "host",
                                  .measured_at = FIRST_DATE + r,
                                  .times = times,
                                  .time_count = 4};
        const struct qt_shape shape = qt_matmul_shape(QT_Q4_K, 256, 512, r / 2 == 2);
        qt_record_case(&shape, r % 2 ? 64 : 1, &race);
        REQUIRE(qt_db_store_race(db, &race, &name, &(struct qt_db_name){"host", "ggml", NULL}));
    }
    REQUIRE(
        qt_db_store_limit(db, &(struct qt_db_limit){machine.key, "a limit", 1, 1e10, 1}, &name));
    qt_db_close(db);
}

// The table of version 1 comes from the file that the other tests use.
static const char to_version_1[] =
    "ATTACH 'file:" QT_VERSION_1 "?mode=ro' AS old;"
    "CREATE TABLE measurement AS SELECT * FROM old.measurement WHERE 0;"
    "INSERT INTO main.measurement SELECT machine, 'Q4_K', 256, 512, dimensions LIKE '%experts=1%', "
    "threads, IIF(dimensions LIKE '% n=1 %', 1, 64), candidate, revision, seconds, spread, "
    "samples, failure, measured_at FROM race JOIN time ON race = id;"
    "DROP TABLE time; DROP TABLE race; PRAGMA user_version = 1; DETACH old";

void write_sample_db(const char *path, int version) {
    unlink(path);
    write_races(path);
    sqlite3 *sql;
    REQUIRE(sqlite3_open_v2(path, &sql, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI, NULL) ==
            SQLITE_OK);
    REQUIRE(version != 1 || sqlite3_exec(sql, to_version_1, NULL, NULL, NULL) == SQLITE_OK);
    REQUIRE(sqlite3_exec(sql, "PRAGMA page_size = 1024; VACUUM", NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(sql);
}
