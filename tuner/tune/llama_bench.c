#include "tuner/tune/llama_bench.h"

#include "tuner/cli/output.h"
#include "tuner/host/search.h"
#include "tuner/measure/clock.h"
#include "tuner/validate/child.h"

#include <ctype.h>
#include <libgen.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const double POLL_SECONDS = 0.1;
static const double TOLERATED_LOAD = 0.1; // as a share of the threads, beyond the spare CPUs

bool qt_find_llama_bench(const struct qt_ggml_place *place, struct qt_llama_bench *bench) {
    const char *const beside[] = {place->program, place->library};
    *bench->program = '\0';
    for (size_t i = 0; i < QT_COUNT(beside) && !*bench->program; i++) {
        char path[PATH_MAX];
        glob_t found;
        memcpy(path, beside[i], sizeof path);
        if (!*path)
            continue;
        qt_search(dirname(path), "{.,../bin}/llama-bench", &found);
        if (found.gl_pathc && !access(found.gl_pathv[0], X_OK))
            snprintf(bench->program, sizeof bench->program, "%s", found.gl_pathv[0]);
        globfree(&found);
    }
    return *bench->program;
}

// The CPUs that this process may use, and the seconds that they have spent idle or on its children.
struct cpu_use {
    int cpus;
    double seconds;
};

static struct cpu_use cpu_use(void) {
    enum { SETS = 8 };
    cpu_set_t usable[SETS];
    struct cpu_use use = {0};
    FILE *file = sched_getaffinity(0, sizeof usable, usable) ? NULL : fopen("/proc/stat", "re");
    if (!file)
        return use;
    for (char line[256]; fgets(line, sizeof line, file) && !strncmp(line, "cpu", 3);) {
        unsigned cpu;
        double idle, waiting;
        if (isdigit((unsigned char)line[3]) &&
            sscanf(line, "cpu%u %*f %*f %*f %lf %lf", &cpu, &idle, &waiting) == 3 &&
            CPU_ISSET_S(cpu, sizeof usable, usable)) {
            use.cpus++;
            use.seconds += (idle + waiting) / (double)sysconf(_SC_CLK_TCK);
        }
    }
    fclose(file);
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    use.seconds += (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
                   1e-6 * (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec);
    return use;
}

static bool was_busy(struct cpu_use before, double elapsed, int threads) {
    // Idle time is counted in ticks, which a short run must not be condemned by.
    const double tick = 1 / (double)sysconf(_SC_CLK_TCK);
    const double others = before.cpus * (elapsed - 2 * tick) - (cpu_use().seconds - before.seconds);
    return before.cpus &&
           others / elapsed > QT_MAX(before.cpus - threads, 0) + TOLERATED_LOAD * threads;
}

static bool read_times(const struct qt_child *child, const struct qt_llama_load *load,
                       struct qt_llama_times *times) {
    json_t *tests = lseek(child->out, 0, SEEK_SET) ? NULL : json_loadfd(child->out, 0, NULL);
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        const double rate = json_number_value(json_object_get(test, "avg_ts"));
        const bool generates = json_integer_value(json_object_get(test, "n_gen"));
        times->seconds[generates ? QT_GENERATION : QT_PROMPTING] = rate > 1e-6 ? 1 / rate : 0;
    }
    json_decref(tests);
    for (int phase = 0; phase < QT_PHASE_COUNT; phase++)
        if (load->tokens[phase] && !times->seconds[phase])
            return false;
    return true;
}

static bool start(struct qt_child *child, const struct qt_llama_bench *bench,
                  const struct qt_llama_setup *setup, const struct qt_llama_load *load,
                  struct qt_error *error) {
    const int values[] = {
        load->tokens[QT_PROMPTING], load->tokens[QT_GENERATION], load->depth, setup->threads,
        setup->micro_batch,         setup->flash_attention};
    char n[QT_COUNT(values)][16];
    for (size_t i = 0; i < QT_COUNT(values); i++)
        snprintf(n[i], sizeof n[i], "%d", values[i]);
    const char *cache = setup->quantized_cache ? "q8_0" : "f16";
    // clang-format off
    const char *const arguments[] = {
        bench->program, "-m", bench->model, "-p", n[0], "-n", n[1], "-d", n[2], "-t", n[3],
        "-ub", n[4], "-fa", n[5], "-ctk", cache, "-ctv", cache, "-ngl", "0", "-nopo", "1",
        "-r", "1", "-o", "json", NULL};
    // clang-format on
    // What is no database leaves the hook with its defaults.
    char *db = qt_text("QTUNE_DB=%s", setup->way == QT_TUNED ? bench->db : "/dev/null");
    char *preload = qt_text("LD_PRELOAD=%s", bench->preload);
    const char *const environment[] = {"QTUNE_STATS",
                                       "QTUNE_CHECK",
                                       "QTUNE_VARIANT",
                                       "QTUNE_RECORD",
                                       "QTUNE_LOG=0",
                                       db,
                                       setup->way == QT_STOCK ? NULL : preload,
                                       NULL};
    const bool ok = qt_child_start(child, arguments, environment, "", error);
    free(db);
    free(preload);
    return ok;
}

enum qt_outcome qt_run_llama_bench(const struct qt_llama_bench *bench,
                                   const struct qt_llama_setup *setup,
                                   const struct qt_llama_load *load, double deadline,
                                   struct qt_llama_times *times, struct qt_error *error) {
    const struct cpu_use before = cpu_use();
    const double started = qt_now();
    struct qt_child child;
    if (!start(&child, bench, setup, load, error))
        return QT_OUTCOME_ERROR;
    while (!qt_child_wait(&child, POLL_SECONDS) && !qt_was_interrupted() && qt_now() < deadline)
        continue;
    *times = (struct qt_llama_times){.elapsed = qt_now() - started};
    times->busy = was_busy(before, times->elapsed, setup->threads);
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    if (qt_was_interrupted()) {
        outcome = QT_OUTCOME_INTERRUPTED;
    } else if (!child.ended) {
        outcome = QT_OUTCOME_OUT_OF_TIME;
    } else if (child.status || !read_times(&child, load, times)) {
        char *fate = qt_child_fate(&child);
        qt_fail(error, "llama-bench gave no times for the model, and %s", fate);
        free(fate);
        outcome = QT_OUTCOME_ERROR;
    }
    qt_child_free(&child);
    return outcome;
}
