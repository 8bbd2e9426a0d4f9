// Fuzzes the database loader, and the planning from whatever it accepts. An input that starts as a
// SQLite file does is the file. Any other is a list of changes to the cells of a sound database,
// which gets past SQLite's own checks to qtune's.
#include <math.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "dispatch/plan.h"
#include "tests/fuzz/db_sample.h"
#include "tests/fuzz/fuzz.h"

struct edit {
    uint8_t row, column, type;
    char value[8];
};

static const char *sample_path, *path;

// Linked in place of qt_machine_detect, which would take most of each run.
bool __real_qt_machine_detect(const char *features, struct qt_machine *out, struct qt_error *error);
bool __wrap_qt_machine_detect(const char *features, struct qt_machine *out,
                              struct qt_error *error) {
    static struct qt_machine machine;
    REQUIRE(machine.cpus > 0 || __real_qt_machine_detect(features, &machine, error));
    *out = machine;
    return true;
}

static void bind_value(sqlite3_stmt *update, const struct edit *edit) {
    int64_t integer;
    double real;
    memcpy(&integer, edit->value, sizeof integer);
    memcpy(&real, edit->value, sizeof real);
    const char *variant =
        qt_matmul_variant_at((uint8_t)edit->value[0] % qt_matmul_variant_count())->name;
    switch (edit->type % 6) {
    case 0:
        sqlite3_bind_int64(update, 1, integer);
        break;
    case 1:
        sqlite3_bind_double(update, 1, real);
        break;
    case 2:
        sqlite3_bind_text(update, 1, edit->value, (int)strnlen(edit->value, 8), SQLITE_STATIC);
        break;
    case 3:
        sqlite3_bind_blob(update, 1, edit->value, 8, SQLITE_STATIC);
        break;
    case 4:
        sqlite3_bind_text(update, 1, variant, -1, SQLITE_STATIC);
        break;
    default: // NULL
        break;
    }
}

// The sample's rows differ in their time of measuring. A row past the last stands for all.
static void apply(sqlite3 *sql, const struct edit *edit) {
    static const char *const columns[] = {"machine", "format",  "m",       "k",          "experts",
                                          "threads", "n",       "variant", "revision",   "seconds",
                                          "spread",  "samples", "failure", "measured_at"};
    char text[128];
    snprintf(text, sizeof text,
             "UPDATE OR IGNORE measurement SET %s = ? WHERE %d OR measured_at = %d",
             columns[edit->column % QT_COUNT(columns)], edit->row % 32 >= SAMPLE_ROWS,
             1700000000 + edit->row % 32);
    sqlite3_stmt *update;
    REQUIRE(sqlite3_prepare_v2(sql, text, -1, &update, NULL) == SQLITE_OK);
    bind_value(update, edit);
    REQUIRE(sqlite3_step(update) == SQLITE_DONE);
    sqlite3_finalize(update);
}

static void write_edited(const struct edit *edits, size_t count) {
    static char sample[1 << 16];
    static size_t size;
    if (size == 0) {
        write_sample_db(sample_path);
        FILE *file = fopen(sample_path, "rb");
        REQUIRE(file && (size = fread(sample, 1, sizeof sample, file)) > 0 && fclose(file) == 0);
    }
    fuzz_write(path, sample, size);
    sqlite3 *sql;
    REQUIRE(sqlite3_open(path, &sql) == SQLITE_OK &&
            sqlite3_exec(sql, "PRAGMA journal_mode = OFF; BEGIN", NULL, NULL, NULL) == SQLITE_OK);
    for (size_t i = 0; i < QT_MIN(count, 32); i++)
        apply(sql, &edits[i]);
    REQUIRE(sqlite3_exec(sql, "COMMIT", NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(sql);
}

// Whatever the rows say, a plan names only variants that can run on what it holds.
static void check_plan(const struct qt_planner *planner, struct qt_shape shape, uint32_t allowed) {
    struct qt_plan *plan = qt_plan_new(planner, &shape, 0, SIZE_MAX);
    REQUIRE(plan && !isnan(plan->reward));
    for (int has_pack = 0; has_pack < 2; has_pack++)
        for (int64_t n = 1; n <= 4096; n *= 16) {
            const struct qt_matmul_variant *variant = qt_plan_lookup(plan, has_pack, n, 2);
            REQUIRE(qt_plan_explain(plan, has_pack, n, 2).variant == variant);
            REQUIRE(!variant || qt_matmul_variant_applies(variant, shape.format, allowed));
            REQUIRE(!variant || variant->layout == QT_NATIVE ||
                    (has_pack && (int)variant->layout == (int)plan->hold));
        }
    qt_plan_free(plan);
}

static void load(bool has_host) {
    static struct qt_settings settings;
    struct qt_error error;
    if (!settings.db[0]) {
        REQUIRE(qt_settings_read(&settings, &error));
        snprintf(settings.db, sizeof settings.db, "%s", path);
    }
    struct qt_plan_host host = {.present = has_host, .id = "host"};
    struct qt_planner *planner = qt_planner_load(&settings, &host, QT_DB_PEEK);
    REQUIRE(planner);
    const struct qt_planner_status *status = qt_planner_status(planner);
    REQUIRE(status->message.text[0] && !strchr(status->message.text, '\n'));
    REQUIRE(!status->fault || status->rows == 0);
    check_plan(planner, (struct qt_shape){QT_Q4_K, 256, 512, false}, settings.allowed);
    check_plan(planner, (struct qt_shape){QT_Q4_K, 4096, 4096, true}, settings.allowed);
    int count;
    const struct qt_timing *timings = qt_planner_timings(planner, &count);
    if (count > 0)
        check_plan(planner, timings[count - 1].shape, settings.allowed);
    qt_planner_free(planner);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!path) {
        sample_path = fuzz_path("sample.db");
        path = fuzz_path("tuning.db");
    }
    if (size >= 6 && memcmp(data, "SQLite", 6) == 0)
        fuzz_write(path, data, size);
    else
        write_edited((const struct edit *)data, size / sizeof(struct edit));
    load(size % 2 == 0);
    return 0;
}
