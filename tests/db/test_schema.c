// Version 1 files stay readable, and the first write takes them to version 2.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/db/files.h"

static const char tables[] = "SELECT sql FROM sqlite_master ORDER BY name;"
                             "PRAGMA application_id; PRAGMA user_version; PRAGMA journal_mode";

static bool print_race(const struct qt_db_race *race, void *out) {
    fprintf(out, "%s %s %s", race->machine, race->operation, race->format);
    for (int i = 0; i < race->size_count; i++)
        fprintf(out, " %s=%lld", race->sizes[i].name, (long long)race->sizes[i].value);
    fprintf(out, " on %d in %s at %lld\n", race->threads, race->host ? race->host : "no host",
            (long long)race->measured_at);
    for (const struct qt_db_time *at = race->times; at < race->times + race->time_count; at++)
        fprintf(out, "  %s %s %g %g %d %s\n", at->candidate, at->revision, at->seconds, at->spread,
                at->samples, at->failure ? at->failure : "worked");
    return true;
}

// The caller frees the text.
static char *races_of(const char *path, enum qt_db_mode mode, const char *machine) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct qt_db *db = open_db(path, mode);
    assert_db_done(qt_db_races(db, machine, print_race, out), db);
    qt_db_close(db);
    fclose(out);
    return text;
}

static void a_version_1_file_opens_in_every_mode_and_is_left_as_it_is(void **state) {
    (void)state;
    for (enum qt_db_mode mode = QT_DB_PEEK; mode <= QT_DB_CREATE; mode++) {
        copy_file(QT_VERSION_1, "1.db");
        struct qt_db *db = open_db("1.db", mode);
        struct qt_db_totals totals;
        assert_db_done(qt_db_verify(db, &totals), db);
        assert_int_equal(totals.machines, 2);
        assert_int_equal(totals.times, 4);
        qt_db_close(db);
        char *races = races_of("1.db", mode, "c8aa1842520ec2b0");
        assert_mentions(races, "c8aa1842520ec2b0 matmul Q4_K m=768 k=3072 experts=0 n=1 on 8 in "
                               "00000000000000b2 at 1790000000123456\n");
        assert_mentions(races, " 0.000125 ");
        assert_mentions(races, "  handoff/host 00000000000000b2 0.00025 0.02 7 worked\n");
        free(races);
        assert_query("1.db", "PRAGMA user_version", "1\n");
    }
}

static bool drops_nothing(const struct qt_db_race *race, bool superseded, void *context) {
    (void)race, (void)superseded, (void)context;
    return false;
}

static void migrate(const char *path) {
    struct qt_db *db = open_db(path, QT_DB_UPDATE);
    struct qt_db_totals totals;
    assert_db_done(qt_db_prune(db, &(struct qt_pruning){.drops = drops_nothing}, &totals), db);
    assert_int_equal(totals.changed, 0);
    qt_db_close(db);
}

static void a_migrated_file_has_every_row(void **state) {
    (void)state;
    static const char others[] = "SELECT * FROM machine; SELECT * FROM host;"
                                 "SELECT * FROM machine_limit";
    copy_file(QT_VERSION_1, "1.db");
    char *before = races_of("1.db", QT_DB_READ, NULL), *other_rows = query("1.db", others);
    migrate("1.db");
    char *after = races_of("1.db", QT_DB_READ, NULL);
    assert_string_equal(after, before);
    assert_query("1.db", others, other_rows);
    assert_query("1.db", "SELECT count(*) FROM time", "4\n");
    free(before);
    free(after);
    free(other_rows);
}

// Fails if a released step is edited.
static void a_new_file_is_like_a_migrated_one(void **state) {
    (void)state;
    copy_file(QT_VERSION_1, "1.db");
    migrate("1.db");
    qt_db_close(open_db("new.db", QT_DB_CREATE));
    char *expected = query("1.db", tables);
    assert_query("new.db", tables, expected);
    assert_mentions(expected, "\n1366586734\n2\ndelete\n");
    free(expected);
}

static void a_write_that_fails_undoes_its_migration(void **state) {
    (void)state;
    const struct qt_machine machine = made_up_machine(0);
    const struct qt_db_time absurd = sample_time("a", "b", -1);
    struct qt_error error;
    copy_file(QT_VERSION_1, "1.db");
    assert_false(try_store("1.db", &machine, sample_race(1, 1, &absurd, 1), &error));
    assert_query("1.db", "PRAGMA user_version; SELECT count(*) FROM measurement", "1\n4\n");
}

static void what_could_not_be_read_is_not_written(void **state) {
    (void)state;
    struct qt_error error;
    const struct qt_machine machine = made_up_machine(0);
    struct qt_db_time times[] = {sample_time("a", "b", 0),
                                 sample_time("c", "d", __builtin_nan(""))};
    times[0].failure = "'); DROP TABLE host; --\xc3\xa9";
    assert_false(try_store("written.db", &machine, sample_race(1, 1, times, 2), &error));
    assert_string_equal(error.text, "written.db: will not store an absurd time");
    assert_query("written.db", "SELECT * FROM race; SELECT * FROM time", "");
    store("written.db", &machine, sample_race(1, 1, times, 1));
    assert_query("written.db", "SELECT failure FROM time; SELECT count(*) FROM host",
                 "'); DROP TABLE host; --\xc3\xa9\n0\n");
    times[0].failure = "\033[2J";
    assert_false(try_store("written.db", &machine, sample_race(1, 1, times, 1), &error));
    assert_string_equal(error.text, "written.db: will not store an absurd failure");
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
        cmocka_unit_test(a_version_1_file_opens_in_every_mode_and_is_left_as_it_is),
        cmocka_unit_test(a_migrated_file_has_every_row),
        cmocka_unit_test(a_new_file_is_like_a_migrated_one),
        cmocka_unit_test(a_write_that_fails_undoes_its_migration),
        cmocka_unit_test(what_could_not_be_read_is_not_written),
        cmocka_unit_test(ids_never_change),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
