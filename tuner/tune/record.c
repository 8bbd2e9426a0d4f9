// `qtune record`: runs a program under the hook, and then tunes the cases that it computed.
#include "tuner/cli/output.h"
#include "tuner/run/run.h"
#include "tuner/tune/tune.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FLAG_FORCE };

// With --json, stdout is kept for the result.
static bool run_recording(const struct qt_options *options, const char *path) {
    const int out = options->json ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    if (out >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    setenv("QTUNE_RECORD", path, 1);
    // Running blocks signals and preloads the hook, and the tuner wants neither.
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    char *preload = qt_text("%s", getenv("LD_PRELOAD") ?: "");
    int status = 0;
    const bool ran = qt_run_hooked(options->operands, options->db, false, &status);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    setenv("LD_PRELOAD", preload, 1);
    free(preload);
    if (out >= 0) {
        dup2(out, STDOUT_FILENO);
        close(out);
    }
    if (status)
        qt_note("%s did not end with success", options->operands[0]);
    return ran;
}

// The file has no name, so that nothing is left behind however the command ends.
static int record(const struct qt_options *options) {
    const int file = memfd_create("qtune record", MFD_CLOEXEC);
    if (file < 0)
        return qt_error("cannot make a file for the cases: %s", strerror(errno));
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    struct qt_options tuning = *options;
    tuning.own[FLAG_FORCE] = NULL;
    tuning.own[QT_TUNE_FORCE] = options->own[FLAG_FORCE];
    tuning.own[QT_TUNE_CASES] = path;
    const int status = run_recording(options, path) ? qt_tune_command.run(&tuning) : QT_EXIT_FAILED;
    close(file);
    return status;
}

const struct qt_command qt_record_command = {
    .name = "record",
    .usage = "-- PROGRAM [ARGUMENT...]",
    .summary = "run a program, and then tune the cases that it computed",
    .details = "End a server with Ctrl-C once it has seen its usual requests.",
    .flags = QT_FLAG_BUDGET,
    .own = {[FLAG_FORCE] = {"force", NULL, "measure again what the database already holds"}},
    .min_operands = 1,
    .max_operands = QT_ANY_OPERANDS,
    .takes_program = true,
    .run = record,
};
