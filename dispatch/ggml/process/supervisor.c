#include "dispatch/ggml/process/supervisor.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

// A script may start any number of programs.
enum { MAX_BYTES = 1 << 20 };

static atomic_bool has_reported;

// The process that the path names may be gone, and its number another's.
static int open_report(void) {
    static const char expected[] = "/memfd:" QT_REPORT_FILE " (deleted)";
    const char *path = getenv(QT_REPORT_VARIABLE);
    char target[sizeof expected] = "";
    struct rlimit limit; // writing past it would end the process
    if (!path || readlink(path, target, sizeof target) != sizeof expected - 1 ||
        strcmp(target, expected) != 0 || getrlimit(RLIMIT_FSIZE, &limit) ||
        limit.rlim_cur < (rlim_t)2 * MAX_BYTES)
        return -1;
    return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

static bool append(int report, const char *text) {
    return write(report, text, strlen(text) + 1) > 0;
}

void qt_report(const char *text) {
    has_reported = true;
    const int report = open_report();
    if (report < 0)
        return;
    append(report, text);
    close(report);
}

static int list_file(struct dl_phdr_info *file, size_t size, void *report) {
    (void)size;
    char path[PATH_MAX];
    return realpath(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", path) &&
           !append(*(int *)report, path);
}

__attribute__((destructor)) static void list_files(void) {
    int report = has_reported ? -1 : open_report();
    if (report < 0)
        return;
    if (lseek(report, 0, SEEK_END) < MAX_BYTES)
        dl_iterate_phdr(list_file, &report);
    close(report);
}
