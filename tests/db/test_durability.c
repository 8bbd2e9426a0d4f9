// Rival writers, SIGKILL and a full disk lose no committed row and leave the file sound.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/db/files.h"
#include "tests/db/mishap.h"

enum { GROUP_ROWS = 40, WRITERS = 8, GROUPS_EACH = 6, KILLS = 100 };

// One race, whose m and whose times tell its group.
static bool store_group(const char *path, int group, struct qt_error *error) {
    const struct qt_machine machine = made_up_machine(group % 2);
    char names[GROUP_ROWS][64];
    struct qt_db_time times[GROUP_ROWS];
    for (int i = 0; i < GROUP_ROWS; i++) {
        snprintf(names[i], sizeof names[i], "a candidate with a name of the usual length, %d", i);
        times[i] = sample_time(names[i], "0123456789abcdef", 1 + group);
    }
    struct qt_db_race race = sample_race(1 + group, 1, times, GROUP_ROWS);
    race.measured_at = 1;
    return try_store(path, &machine, race, error);
}

// As the hook reads: it must find whole groups only, or else a lock.
static void peek(const char *path) {
    struct qt_db_totals totals;
    struct qt_db *db;
    if (qt_db_open(path, QT_DB_PEEK, &db))
        REQUIRE(qt_db_verify(db, &totals) && totals.times % GROUP_ROWS == 0);
    else
        REQUIRE(strstr(qt_db_error(db), "locked"));
    qt_db_close(db);
}

static void eight_writers_make_and_fill_one_file(void **state) {
    (void)state;
    static const char path[] = "new/folder/shared.db";
    int gate[2];
    assert_int_equal(pipe(gate), 0);
    for (int writer = 0; writer < WRITERS; writer++) {
        if (fork())
            continue;
        close(gate[1]);
        REQUIRE(read(gate[0], &(char){0}, 1) == 0);
        for (int i = 0; i < GROUPS_EACH; i++) {
            struct qt_error error;
            if (!store_group(path, writer * GROUPS_EACH + i, &error)) {
                fprintf(stderr, "%s\n", error.text);
                _exit(1);
            }
            peek(path);
        }
        _exit(0);
    }
    close(gate[0]);
    close(gate[1]);
    for (int status, i = 0; i < WRITERS; i++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_query(path,
                 "PRAGMA integrity_check;"
                 "SELECT count(DISTINCT id), count(*) FROM race JOIN time ON race = id "
                 "WHERE dimensions LIKE printf('m=%d %%', seconds)",
                 "ok\n48|1920\n");
}

// A file's life: it is made, filled, merged into and pruned.
enum { MERGING = 4, PRUNING = 5, STEPS = 7 };
static const char life[] = "life.db", journal[] = "life.db-journal";
static char *rows_after[STEPS + 1]; // so many steps
static int moments_in_life;

static bool is_of_odd_group(const struct qt_db_race *race, bool superseded, void *context) {
    (void)superseded, (void)context;
    return race->sizes[0].value % 2 == 0;
}

static bool take_step(int step, struct qt_error *error) {
    if (step != MERGING && step != PRUNING)
        return store_group(life, step, error);
    struct qt_db_totals totals;
    struct qt_db *db;
    const bool ok =
        step == MERGING
            ? qt_db_merge(life, (const char *const[]){"other.db"}, 1, &totals, &db)
            : qt_db_open(life, QT_DB_UPDATE, &db) &&
                  qt_db_prune(db, &(struct qt_pruning){.drops = is_of_odd_group}, &totals);
    return close_db(db, ok, error);
}

static int rehearse(void **state) {
    struct qt_error error;
    REQUIRE(!enter_scratch_folder(state));
    for (int group = 10; group < 16; group++)
        REQUIRE(store_group("other.db", group, &error));
    expect_mishap(NO_MISHAP, 0);
    rows_after[0] = strdup("");
    for (int step = 0; step < STEPS; step++) {
        REQUIRE(take_step(step, &error));
        rows_after[step + 1] = all_rows(life);
    }
    moments_in_life = moments_passed();
    return 0;
}

// The hook is the first to come upon the file. It must find what `steps` left or, if the next was
// `in_doubt`, what that leaves. Then the life goes on.
static void assert_survived(int steps, bool in_doubt) {
    struct qt_db_totals totals;
    struct qt_error error;
    expect_mishap(NO_MISHAP, 0);
    struct qt_db *db = open_db(life, QT_DB_PEEK);
    assert_db_done(qt_db_verify(db, &totals), db);
    qt_db_close(db);
    char *rows = totals.machines ? all_rows(life) : strdup("");
    if (!in_doubt || strcmp(rows, rows_after[steps + 1]) != 0)
        assert_string_equal(rows, rows_after[steps]);
    free(rows);

    assert_done(take_step(steps, &error), error);
    rows = all_rows(life);
    assert_string_equal(rows, rows_after[steps + 1]);
    free(rows);
    assert_query(life, "PRAGMA integrity_check", "ok\n");
}

// One seeded moment in each of `count` equal parts of the life.
static int moment_in_part(int part, int count, uint64_t *seed) {
    return (part * moments_in_life + (int)next_random(seed, moments_in_life)) / count;
}

static void a_hundred_kills(void **state) {
    (void)state;
    int *steps =
        mmap(NULL, sizeof *steps, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(steps != MAP_FAILED && moments_in_life >= 2 * KILLS);
    uint64_t seed = 9;
    int steps_hit = 0, journals = 0;
    for (int kill = 0; kill < KILLS; kill++) {
        unlink(life);
        const int moment = moment_in_part(kill, KILLS, &seed);
        if (!fork()) {
            struct qt_error error;
            expect_mishap(KILLED, moment);
            for (*steps = 0; *steps < STEPS && take_step(*steps, &error);)
                ++*steps;
            _exit(1);
        }
        int status;
        assert_true(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        steps_hit |= 1 << *steps;
        journals += !access(journal, F_OK);
        assert_survived(*steps, *steps == PRUNING); // it compacts the file after its commit
    }
    assert_int_equal(steps_hit, (1 << STEPS) - 1);
    assert_true(journals > KILLS / 2);
    munmap(steps, sizeof *steps);
}

static void a_disk_that_fills_at_any_point(void **state) {
    (void)state;
    enum { TRIES = 50 };
    uint64_t seed = 28;
    int steps_hit = 0;
    for (int try = 0; try < TRIES; try++) {
        unlink(life);
        expect_mishap(DISK_FULL, moment_in_part(try, TRIES, &seed));
        struct qt_error error;
        int steps = 0;
        while (steps < STEPS && take_step(steps, &error))
            steps++;
        if (steps == STEPS) // the last writes needed no more room
            continue;
        assert_string_equal(error.text, "life.db: the disk is full");
        steps_hit |= 1 << steps;
        assert_survived(steps, false);
    }
    assert_int_equal(steps_hit, (1 << STEPS) - 1);
}

static void assert_same_bytes(const char *path, const char *other) {
    FILE *files[] = {fopen(path, "rb"), fopen(other, "rb")};
    for (int byte = 0; byte != EOF;)
        assert_int_equal(byte = getc(files[0]), getc(files[1]));
    REQUIRE(!fclose(files[0]) && !fclose(files[1]));
}

// Returns whether the write got through.
static bool migrate_until(enum mishap mishap, int moment) {
    struct qt_error error;
    copy_file("version1.db", life);
    if (!fork()) {
        expect_mishap(mishap, moment);
        if (store_group(life, 0, &error))
            _exit(0);
        _exit(strcmp(error.text, "life.db: the disk is full") ? 2 : 1);
    }
    int status;
    assert_true(wait(&status) > 0);
    if (status)
        assert_int_equal(status, mishap == KILLED ? SIGKILL : W_EXITCODE(1, 0));
    return !status;
}

static void a_migration_that_is_cut_off_leaves_the_version_1_file(void **state) {
    (void)state;
    expect_mishap(NO_MISHAP, 0);
    copy_file(QT_VERSION_1, "version1.db");
    assert_query(
        "version1.db",
        "WITH RECURSIVE more(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM more WHERE i < 40) "
        "INSERT INTO measurement SELECT machine, format, m, k, experts, threads, 1000 + i, "
        "variant, revision, seconds, spread, samples, failure, measured_at "
        "FROM measurement, more",
        "");
    for (enum mishap mishap = KILLED; mishap <= DISK_FULL; mishap++) {
        int moment = 0;
        for (; !migrate_until(mishap, moment); moment++) {
            qt_db_close(open_db(life, QT_DB_PEEK));
            assert_same_bytes(life, "version1.db");
            unlink(journal); // one without a whole header is never replayed
        }
        assert_true(moment > 20);
        assert_query(life, "PRAGMA user_version; SELECT count(*) FROM time", "2\n200\n");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_writers_make_and_fill_one_file),
        cmocka_unit_test(a_hundred_kills),
        cmocka_unit_test(a_disk_that_fills_at_any_point),
        cmocka_unit_test(a_migration_that_is_cut_off_leaves_the_version_1_file),
    };
    return cmocka_run_group_tests(tests, rehearse, leave_scratch_folder);
}
