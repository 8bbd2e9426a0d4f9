#include "tests/fuzz/db_sample.h"

#include <sqlite3.h>
#include <unistd.h>

#include "dispatch/plan.h"
#include "tests/fuzz/fuzz.h"

static const char *candidate(int index) {
    if (index == 0)
        return QT_HANDOFF_HOST;
    if (index == 1)
        return QT_HANDOFF_VECDOT;
    enum qt_layout layout = index == 2 ? QT_NATIVE : QT_PACKED;
    const struct qt_matmul_variant *variant =
        qt_matmul_default_variant(QT_Q4_K, layout, 64, UINT32_MAX, false);
    REQUIRE(variant);
    return variant->name;
}

void write_sample_db(const char *path) {
    struct qt_measurement rows[SAMPLE_ROWS];
    for (int i = 0; i < SAMPLE_ROWS; i++)
        rows[i] = (struct qt_measurement){.format = "Q4_K",
                                          .m = 256,
                                          .k = 512,
                                          .experts = i / 8 == 2,
                                          .threads = 1 + i / 8 % 2,
                                          .n = i / 4 % 2 ? 64 : 1,
                                          .variant = candidate(i % 4),
                                          .revision = i % 4 < 2 ? "host" : qt_variant_revision(),
                                          .seconds = 1e-4 * (7 - i % 4),
                                          .spread = 0.01,
                                          .samples = 9,
                                          .measured_at = 1700000000 + i};
    struct qt_limit limit = {.name = QT_LIMIT_READ, .threads = 1, .value = 1e10, .measured_at = 1};
    struct qt_machine machine;
    struct qt_error error;
    unlink(path);
    struct qt_db *db = qt_db_open(path, QT_DB_CREATE, &error);
    REQUIRE(db && qt_this_machine(&machine, &error) &&
            qt_db_store(db, &machine, rows, SAMPLE_ROWS, &error) &&
            qt_db_store_limit(db, &machine, &limit, &error) &&
            qt_db_store_host(db, "host", "ggml", &error));
    qt_db_close(db);

    sqlite3 *sql;
    REQUIRE(sqlite3_open(path, &sql) == SQLITE_OK &&
            sqlite3_exec(sql, "PRAGMA page_size = 1024; VACUUM", NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(sql);
}
