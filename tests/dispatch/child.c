#include "tests/dispatch/child.h"

#include "kernels/compiler.h"

#include <fcntl.h>
#include <ftw.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { SECONDS_TO_HANG = 300 };

static char folder[PATH_MAX], log_text[1 << 16];
static json_t *stats;

#ifdef __SANITIZE_ADDRESS__
// On Intel CPUs, LLVM's OpenMP leaks 104 bytes as it reads the topology, in any program.
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:^___kmp_allocate_align";
}

// Scenarios count the lines on stderr.
__attribute__((visibility("default"))) const char *__lsan_default_options(void) {
    return "print_suppressions=0";
}
#endif

int enter_scratch_folder(void **state) {
    (void)state;
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/qtune-test-XXXXXX", temporary ? temporary : "/tmp");
    static const char *const settings[] = {"QTUNE_DB",  "QTUNE_PACK_MB", "QTUNE_WORKLOAD",
                                           "QTUNE_ISA", "QTUNE_VARIANT", "QTUNE_STATS",
                                           "QTUNE_LOG", "QTUNE_CHECK",   "QTUNE_PACK_FILE"};
    for (size_t i = 0; i < QT_COUNT(settings); i++)
        unsetenv(settings[i]);
    return !mkdtemp(folder) || chdir(folder) || setenv("XDG_DATA_HOME", folder, 1) ||
           setenv("XDG_CACHE_HOME", folder, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int leave_scratch_folder(void **state) {
    (void)state;
    json_decref(stats);
    stats = NULL;
    return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static _Noreturn void be_child(void (*scenario)(void), const char *const *settings) {
    // cmocka's handlers would go on to the next test.
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < QT_COUNT(faults); i++)
        signal(faults[i], SIG_DFL);
    alarm(SECONDS_TO_HANG);
    REQUIRE(freopen("log", "w", stderr) && !setvbuf(stderr, NULL, _IONBF, 0));
    setenv("QTUNE_STATS", "stats.json", 1);
    setenv("QTUNE_VARIANT", "standard", 1);
    for (; *settings; settings++)
        putenv((char *)*settings);
    scenario();
    exit(0);
}

void run_child(void (*scenario)(void), const char *const *settings) {
    remove("stats.json");
    fflush(NULL);
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        be_child(scenario, settings);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);

    FILE *file = fopen("log", "r");
    assert_non_null(file);
    log_text[fread(log_text, 1, sizeof log_text - 1, file)] = '\0';
    fclose(file);
    json_decref(stats);
    stats = json_load_file("stats.json", 0, NULL);
    if (status) {
        fputs(log_text, stderr);
        fail_msg("the scenario ended with wait status %#x", status);
    }
}

const char *child_log(void) {
    return log_text;
}

bool child_wrote_stats(void) {
    return stats;
}

int64_t counted(const char *path) {
    const json_t *object = stats;
    for (size_t length; path[length = strcspn(path, ".")]; path += length + 1) {
        object = json_object_getn(object, path, length);
        assert_non_null(object);
    }
    assert_true(object != stats || json_object_get(stats, path));
    return json_integer_value(json_object_get(object, path));
}

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

bool is_resident(const void *address) {
    enum { PAGE_PRESENT_BIT = 63 };
    uint64_t entry;
    const int map = open("/proc/self/pagemap", O_RDONLY);
    const off_t at = (off_t)((uintptr_t)address / (size_t)sysconf(_SC_PAGESIZE) * sizeof entry);
    REQUIRE(pread(map, &entry, sizeof entry, at) == sizeof entry);
    close(map);
    return entry >> PAGE_PRESENT_BIT;
}
