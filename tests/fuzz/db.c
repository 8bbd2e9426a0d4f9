// Fuzzes the database loader, and the planning from whatever it accepts. An input that starts as a
// SQLite file does is the file. Any other is a list of changes to the cells of a sound database,
// which gets past SQLite's own checks to qtune's.
#include <math.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "dispatch/machine/machine.h"
#include "dispatch/plan/planner.h"
#include "tests/fuzz/db_sample.h"
#include "tests/fuzz/fuzz.h"
#include "variants/matmul/variant.h"

struct edit {
    uint8_t row, column, type; // the top bit of the first row chooses the version of the file
    char value[8];
};

static const char *sample_path, *path;

// Linked in place of qt_this_machine, which would take most of each run.
bool __real_qt_this_machine(struct qt_machine *out, struct qt_error *error);
bool __wrap_qt_this_machine(struct qt_machine *out, struct qt_error *error) {
    static struct qt_machine machine;
    REQUIRE(machine.cpus > 0 || __real_qt_this_machine(&machine, error));
    *out = machine;
    return true;
}

static void bind_value(sqlite3_stmt *update, const struct edit *edit) {
    int64_t integer;
    double real;
    memcpy(&integer, edit->value, sizeof integer);
    memcpy(&real, edit->value, sizeof real);
    const char *variant =
        qt_matmul_variant_at((uint8_t)edit->value[0] % qt_matmul_variant_count())->candidate.name;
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

// A row past the last stands for all.
static void apply(sqlite3 *sql, int version, const struct edit *edit) {
    enum { COLUMNS = 15, RACE_COLUMNS = 9 };
    static const char *const columns[2][COLUMNS] = {
        {"machine", "format", "m", "k", "experts", "threads", "n", "variant", "revision", "seconds",
         "spread", "samples", "failure", "measured_at", "seconds"},
        {"machine", "operation", "dimensions", "threads", "build", "optimized", "host",
         "measured_at", "busy", "candidate", "revision", "seconds", "spread", "samples",
         "failure"}};
    const int column = edit->column % COLUMNS, row = edit->row % 32;
    const bool of_race = version == 2 && column < RACE_COLUMNS;
    char text[128];
    snprintf(text, sizeof text, "UPDATE OR IGNORE %s SET %s = ? WHERE %d OR %s = %d",
             version == 1 ? "measurement"
             : of_race    ? "race"
                          : "time",
             columns[version - 1][column], row >= SAMPLE_TIMES, of_race ? "measured_at" : "samples",
             of_race ? FIRST_DATE + row % SAMPLE_RACES : FIRST_SAMPLES + row);
    sqlite3_stmt *update;
    REQUIRE(sqlite3_prepare_v2(sql, text, -1, &update, NULL) == SQLITE_OK);
    bind_value(update, edit);
    REQUIRE(sqlite3_step(update) == SQLITE_DONE);
    sqlite3_finalize(update);
}

static void write_edited(const struct edit *edits, size_t count) {
    static struct {
        char bytes[1 << 16];
        size_t size;
    } samples[2];
    const int version = count && edits->row >> 7 ? 2 : 1;
    size_t *size = &samples[version - 1].size;
    char *bytes = samples[version - 1].bytes;
    if (*size == 0) {
        write_sample_db(sample_path, version);
        FILE *file = fopen(sample_path, "rb");
        REQUIRE(file && (*size = fread(bytes, 1, sizeof samples->bytes, file)) > 0 &&
                !fclose(file));
    }
    fuzz_write(path, bytes, *size);
    sqlite3 *sql;
    REQUIRE(sqlite3_open(path, &sql) == SQLITE_OK &&
            sqlite3_exec(sql, "PRAGMA journal_mode = OFF; BEGIN", NULL, NULL, NULL) == SQLITE_OK);
    for (size_t i = 0; i < QT_MIN(count, 32); i++)
        apply(sql, version, &edits[i]);
    REQUIRE(sqlite3_exec(sql, "COMMIT", NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(sql);
}

// Whatever the rows say, a plan names only variants that can run on what it holds.
static void check_plan(struct qt_planner *planner, struct qt_shape shape, uint32_t allowed) {
    const struct qt_plan *plan = qt_planner_plan(planner, &shape, 0, SIZE_MAX);
    REQUIRE(plan && !isnan(plan->reward));
    for (int has_pack = 0; has_pack < 2; has_pack++)
        for (int64_t n = 1; n <= 4096; n *= 16) {
            const struct qt_candidate *variant = qt_plan_lookup(plan, has_pack, n, 2);
            const struct qt_candidate *shown =
                qt_plan_explain(plan, has_pack, n, 2, NULL).candidate;
            REQUIRE(variant ? shown == variant : shown->is_handoff);
            REQUIRE(!variant || qt_applies(variant, shape.format, allowed));
            REQUIRE(!variant || variant->hold == QT_HOLD_NATIVE ||
                    (has_pack && variant->hold == plan->hold));
        }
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
    const struct qt_races_status *status = qt_planner_status(planner);
    REQUIRE(status->message.text[0] && !strchr(status->message.text, '\n'));
    REQUIRE(!status->fault || status->rows == 0);
    check_plan(planner, qt_matmul_shape(QT_Q4_K, 256, 512, 0), settings.allowed);
    check_plan(planner, qt_matmul_shape(QT_Q4_K, 4096, 4096, 1), settings.allowed);
    const struct qt_races *races = qt_planner_races(planner);
    if (races->count > 0)
        check_plan(planner, races->at[races->count - 1].shape, settings.allowed);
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
