// Version 1 files stay readable, and the step to a later version is ready.
#include <stdlib.h>
#include <string.h>

#include "db/schema.h"
#include "tests/db/files.h"

static const char tables[] = "SELECT sql FROM sqlite_master ORDER BY name;"
                             "PRAGMA application_id; PRAGMA user_version; PRAGMA journal_mode";

// Opens the file as a qtune would that has one step more than this.
static struct qt_db *open_as_later(const char *step, const char *path, enum qt_db_mode mode,
                                   struct qt_error *error) {
    const char *steps[16];
    memcpy((void *)steps, (const void *)qt_current_schema.steps,
           qt_current_schema.version * sizeof *steps);
    steps[qt_current_schema.version] = step;
    return qt_db_open_as(&(struct qt_schema){steps, qt_current_schema.version + 1}, path, mode,
                         error);
}

static const char doubling[] = "ALTER TABLE measurement ADD COLUMN joules REAL;"
                               "UPDATE measurement SET seconds = 2 * seconds";

static bool keep_first(const struct qt_measurement *row, void *context, struct qt_error *error) {
    (void)error;
    struct qt_measurement *first = context;
    if (!first->n)
        *first = *row;
    return true;
}

// Of a row of the fixture, which this also closes.
static double stored_seconds(struct qt_db *db) {
    struct qt_error error;
    struct qt_measurement row = {0};
    assert_non_null(db);
    assert_done(qt_db_measurements(db, "c8aa1842520ec2b0", keep_first, &row, &error), error);
    assert_int_equal(row.samples, 15);
    assert_int_equal(row.measured_at, 1790000000123456);
    qt_db_close(db);
    return row.seconds;
}

static void a_version_1_file_opens_in_every_mode(void **state) {
    (void)state;
    for (enum qt_db_mode mode = QT_DB_PEEK; mode <= QT_DB_CREATE; mode++) {
        copy_file(QT_VERSION_1, "1.db");
        struct qt_db *db = open_db("1.db", mode);
        struct qt_db_totals totals;
        struct qt_error error;
        assert_done(qt_db_verify(db, &totals, &error), error);
        assert_int_equal(totals.machines, 2);
        assert_int_equal(totals.measurements, 4);
        assert_true(stored_seconds(db) == 0.000125);
    }
}

// Fails if a released step is edited.
static void a_new_file_is_like_an_updated_one(void **state) {
    (void)state;
    copy_file(QT_VERSION_1, "1.db");
    qt_db_close(open_db("1.db", QT_DB_UPDATE));
    qt_db_close(open_db("new.db", QT_DB_CREATE));
    char *expected = query("1.db", tables);
    assert_query("new.db", tables, expected);
    assert_mentions(expected, "\n1366586734\n1\ndelete\n");
    free(expected);
}

static void readers_migrate_in_memory_and_writers_once(void **state) {
    (void)state;
    struct qt_error error;
    copy_file(QT_VERSION_1, "1.db");
    assert_query("1.db", "PRAGMA page_size = 1024; VACUUM", "");
    char before[QT_ID_SIZE], after[QT_ID_SIZE];
    assert_done(qt_file_id("1.db", before, &error), error);
    for (enum qt_db_mode mode = QT_DB_PEEK; mode <= QT_DB_COPY; mode++)
        assert_true(stored_seconds(open_as_later(doubling, "1.db", mode, &error)) == 0.00025);
    assert_done(qt_file_id("1.db", after, &error), error);
    assert_string_equal(after, before);

    for (int i = 0; i < 2; i++)
        assert_true(stored_seconds(open_as_later(doubling, "1.db", QT_DB_UPDATE, &error)) ==
                    0.00025);
    assert_query("1.db", "PRAGMA user_version; SELECT count(joules) FROM measurement", "2\n0\n");
    assert_null(qt_db_open("1.db", QT_DB_READ, &error));
    assert_string_equal(error.text,
                        "1.db: format version 2 is newer than this qtune's 1; upgrade qtune");
}

static void a_step_that_fails_is_undone(void **state) {
    (void)state;
    struct qt_error error;
    copy_file(QT_VERSION_1, "1.db");
    assert_null(
        open_as_later("DELETE FROM measurement; DROP TABLE missing", "1.db", QT_DB_UPDATE, &error));
    assert_true(stored_seconds(open_db("1.db", QT_DB_READ)) == 0.000125);
}

static void what_could_not_be_read_is_not_written(void **state) {
    (void)state;
    struct qt_error error;
    const struct qt_machine machine = made_up_machine(0);
    struct qt_measurement rows[] = {sample_row(1, 0), sample_row(2, __builtin_nan(""))};
    rows[0].failure = "'); DROP TABLE host; --\n\033[2J\xff\xe2\x80\xae\xc3\xa9";
    struct qt_db *db = open_db("written.db", QT_DB_CREATE);
    assert_false(qt_db_store(db, &machine, rows, 2, &error));
    assert_string_equal(error.text, "written.db: will not store an absurd time");
    assert_query("written.db", "SELECT * FROM measurement", "");
    assert_done(qt_db_store(db, &machine, rows, 1, &error), error);
    qt_db_close(db);
    assert_query("written.db", "SELECT failure FROM measurement; SELECT count(*) FROM host",
                 "'); DROP TABLE host; --??[2J????\xc3\xa9\n0\n");
}

// The published test vectors of 64-bit FNV-1a.
static void ids_never_change(void **state) {
    (void)state;
    char id[QT_ID_SIZE];
    qt_text_id("", id);
    assert_string_equal(id, "cbf29ce484222325");
    qt_text_id("foobar", id);
    assert_string_equal(id, "85944171f73967e8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_1_file_opens_in_every_mode),
        cmocka_unit_test(a_new_file_is_like_an_updated_one),
        cmocka_unit_test(readers_migrate_in_memory_and_writers_once),
        cmocka_unit_test(a_step_that_fails_is_undone),
        cmocka_unit_test(what_could_not_be_read_is_not_written),
        cmocka_unit_test(ids_never_change),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
