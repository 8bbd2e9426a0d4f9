#include "tuner/run/report.h"

#include "dispatch/ggml/process/reasons.h"
#include "dispatch/ggml/process/supervisor.h"
#include "tuner/cli/output.h"
#include "tuner/host/search.h"
#include "tuner/run/diagnosis.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_hopeless(const char *program) {
    char *path = strchr(program, '/') ? qt_need(strdup(program)) : qt_program_on_path(program);
    struct qt_error why;
    const bool hopeless = path && qt_hides_ggml(path, &why);
    if (hopeless)
        qt_note("nothing will get faster: %s", why.text);
    free(path);
    return hopeless;
}

int qt_report_open(const char *program) {
    const int report = is_hopeless(program) ? -1 : memfd_create(QT_REPORT_FILE, MFD_CLOEXEC);
    if (report >= 0) {
        char *path = qt_text("/proc/%d/fd/%d", getpid(), report);
        setenv(QT_REPORT_VARIABLE, path, 1);
        free(path);
    }
    return report;
}

void qt_report_read(int report) {
    FILE *stream = report < 0 ? NULL : fdopen(report, "r");
    if (!stream)
        return;
    rewind(stream);
    struct qt_paths files = {0};
    bool reached = false, settled = false;
    char *text = NULL;
    for (size_t size = 0; getdelim(&text, &size, '\0', stream) > 0;) {
        reached |= !strcmp(text, QT_REPORT_REACHED);
        settled |= !strcmp(text, QT_REPORT_SETTLED);
        if (*text == '/')
            qt_paths_add(&files, text);
    }
    struct qt_error why = {QT_NO_GRAPH};
    if (!reached && !settled)
        qt_diagnose(&files, &why);
    if (!settled)
        qt_note("the hook never engaged: %s", why.text);
    qt_paths_free(&files);
    free(text);
    fclose(stream);
}
