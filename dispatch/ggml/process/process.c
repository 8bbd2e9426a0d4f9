#include "dispatch/ggml/process/process.h"

#include "db/text.h"
#include "dispatch/ggml/process/reasons.h"
#include "dispatch/ggml/process/supervisor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_CHECK_SAMPLES = 1 << 20 };

static struct qt_settings settings;
static struct qt_error complaint; // about a variable; "" if none
static struct qt_pack_store packs;
static int check_samples;
static _Atomic pid_t engaged;

static void read_check_samples(void) {
    const char *text = getenv("QTUNE_CHECK");
    if (!text || !*text)
        return;
    char *end;
    const long samples = strtol(text, &end, 10);
    if (!*end && samples >= 0 && samples <= MAX_CHECK_SAMPLES)
        check_samples = (int)samples;
    else
        qt_fail(&complaint, "%s%sQTUNE_CHECK=%s is not a number from 0 to %d", complaint.text,
                *complaint.text ? "; " : "", text, MAX_CHECK_SAMPLES);
}

static void read_settings(void) {
    if (qt_settings_read(&settings, &complaint))
        complaint.text[0] = '\0';
    read_check_samples();
    qt_pack_store_init(&packs, &settings);
}

const struct qt_settings *qt_process_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}

struct qt_pack_store *qt_process_packs(void) {
    qt_process_settings();
    return &packs;
}

int qt_process_check_samples(void) {
    qt_process_settings();
    return check_samples;
}

void qt_process_meet_host(const char *fault) {
    struct qt_status *status = qt_own_status();
    qt_report(fault ? QT_REPORT_SETTLED : QT_REPORT_REACHED);
    if (!fault || *status->probe_fault)
        return;
    snprintf(status->probe_fault, sizeof status->probe_fault, "%s", fault);
    qt_log(1, QT_PROBE_FAULT, fault);
}

void qt_process_note_database(const struct qt_races_status *database) {
    struct qt_status *status = qt_own_status();
    struct stat file;
    if (!stat(database->path, &file) && realpath(database->path, status->database))
        status->database_changed = qt_change_time(&file);
    status->database_note = database->message;
    status->database_fault = database->fault;
}

static void announce(void) {
    qt_report(QT_REPORT_SETTLED);
    qt_process_settings();
    if (*complaint.text)
        qt_log(1, "%s", complaint.text);
    engaged = getpid();
}

void qt_process_engage(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, announce);
}

bool qt_process_engaged(void) {
    return engaged == getpid();
}

void qt_log(int level, const char *format, ...) {
    if (qt_process_settings()->log < level)
        return;
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "qtune: %s\n", qt_make_printable(line));
}
