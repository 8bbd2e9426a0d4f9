#include "tuner/measure/stopwatch.h"

#include "tuner/measure/clock.h"

#include <glob.h>
#include <stdio.h>

// Linux's id for a thread's CPU clock, as pthread_getcpuclockid makes it. The process's own clock
// and schedstat's first figure lag by up to a tick for threads that are running.
static clockid_t cpu_clock_of(unsigned thread) {
    return (clockid_t)(~thread << 3 | 6);
}

static void add_thread(const char *schedstat, struct qt_lap *totals) {
    unsigned thread;
    struct timespec ran;
    double waited;
    FILE *file = fopen(schedstat, "r");
    if (!file)
        return;
    if (sscanf(schedstat, "/proc/self/task/%u", &thread) == 1 &&
        fscanf(file, "%*f %lf", &waited) == 1 && clock_gettime(cpu_clock_of(thread), &ran) == 0) {
        totals->ran += (double)ran.tv_sec + 1e-9 * (double)ran.tv_nsec;
        totals->waited += 1e-9 * waited;
    }
    fclose(file);
}

static struct qt_lap thread_totals(void) {
    struct qt_lap totals = {0};
    glob_t threads = {0};
    glob("/proc/self/task/*/schedstat", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        add_thread(threads.gl_pathv[i], &totals);
    globfree(&threads);
    return totals;
}

struct qt_lap qt_lap_start(void) {
    struct qt_lap start = thread_totals();
    start.elapsed = qt_now();
    return start;
}

struct qt_lap qt_lap_since(struct qt_lap start) {
    const double now = qt_now();
    const struct qt_lap end = thread_totals();
    return (struct qt_lap){now - start.elapsed, end.ran - start.ran, end.waited - start.waited};
}
