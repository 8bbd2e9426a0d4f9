// A benchmark: how long the dispatcher takes to load its rows from a file of 100 kinds of machine.
// Usage: db_load_time ROWS_PER_MACHINE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dispatch/plan/planner.h"
#include "dispatch/plan/records.h"
#include "tests/db/files.h"
#include "tuner/measure/clock.h"
#include "variants/matmul/variant.h"

enum { MACHINES = 100, RUNS = 21 };

// As the tuner leaves them: every variant at each n, thread count, format and shape.
static void write_races(struct qt_db *db, const struct qt_machine *machine, int rows) {
    static const int batches[] = {1, 2, 3, 4, 8, 16, 32, 128, 512};
    const struct qt_db_name name = {machine->key, machine->name, machine->identity};
    for (int cell = 0; rows; cell++) {
        const int group = cell / 18, format = group % QT_FORMAT_COUNT;
        struct qt_db_time times[256];
        struct qt_db_race race = sample_race(512 + group, batches[cell % 9], times, 0);
        const struct qt_candidate *variant;
        for (int i = 0; rows && !(variant = qt_matmul_operation.candidate_at(i))->is_handoff; i++)
            if (variant->formats[format])
                times[race.time_count++] =
                    sample_time(variant->name, variant->revision, 1e-3 * (1 + rows-- % 7));
        race.machine = machine->key;
        race.threads = 1 + cell / 9 % 2;
        race.format = qt_formats[format].name;
        REQUIRE(qt_db_store_race(db, &race, &name, NULL));
    }
}

static void write_fleet(int count) {
    struct qt_error error;
    struct qt_db *db = open_db("fleet.db", QT_DB_CREATE);
    for (int i = 0; i < MACHINES; i++) {
        struct qt_machine machine = made_up_machine(i);
        REQUIRE(i || qt_this_machine(&machine, &error));
        write_races(db, &machine, count);
    }
    qt_db_close(db);
}

static double cpu_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static void time_a_load(int count, double *wall, double *cpu) {
    const struct qt_settings settings = {.db = "fleet.db", .allowed = qt_cpu_features()};
    const double start = qt_now(), cpu_start = cpu_seconds();
    const struct qt_planner *planner =
        qt_planner_load(&settings, &(struct qt_plan_host){0}, QT_DB_PEEK);
    *wall = qt_now() - start;
    *cpu = cpu_seconds() - cpu_start;
    REQUIRE(planner && qt_planner_status(planner)->rows == count);
}

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Each part runs in a child, so that every load is its process's first use of SQLite and hwloc.
int main(int argc, char **argv) {
    const int count = argc == 2 ? atoi(argv[1]) : 0;
    double *wall = mmap(NULL, 2 * sizeof(double[RUNS]), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(count > 0 && wall != MAP_FAILED && !enter_scratch_folder(NULL));
    double *cpu = wall + RUNS;
    for (int status, run = -1; run < RUNS; run++) {
        if (!fork()) {
            if (run < 0)
                write_fleet(count);
            else
                time_a_load(count, &wall[run], &cpu[run]);
            _exit(0);
        }
        REQUIRE(wait(&status) > 0 && status == 0);
    }
    qsort(wall, RUNS, sizeof *wall, rising);
    qsort(cpu, RUNS, sizeof *cpu, rising);
    printf("%d machines of %d rows, medians: %.1f ms, %.1f ms of CPU time\n", MACHINES, count,
           1e3 * wall[RUNS / 2], 1e3 * cpu[RUNS / 2]);
    return leave_scratch_folder(NULL);
}
