// qtune run: starts a program with the hook preloaded, and stands in for it until it ends.
#include "tuner/run/run.h"

#include "dispatch/ggml/process/supervisor.h"
#include "dispatch/plan/settings.h"
#include "tuner/cli/output.h"
#include "tuner/run/apply.h"
#include "tuner/run/hook.h"
#include "tuner/run/report.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FLAG_APPLY };

// As in a shell.
enum { EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL = 128 };

static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

// Absolute, since the program may change its folder before the hook opens the file.
static void export_path(const char *variable, const char *path) {
    if (!path || !*path)
        return;
    char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    char *value = folder ? qt_text("%s/%s", folder, path) : qt_text("%s", path);
    setenv(variable, value, 1);
    free(value);
    free(folder);
}

static _Noreturn void become(char **program, const sigset_t *mask, pid_t parent, int report) {
    // SIGKILL cannot be passed on, and must not leave a server behind.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(QT_EXIT_FAILED);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(program[0], program);
    const int cause = errno;
    qt_error("cannot run %s: %s", program[0], strerror(cause));
    if (report >= 0)
        dprintf(report, "%s%c", QT_REPORT_SETTLED, '\0');
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE);
}

// A terminal sends Ctrl-C to the program too, and llama.cpp takes a second one as "stop at once".
// A hang-up goes to the session's leader alone.
static int wait_and_pass_on(pid_t child, const sigset_t *signals) {
    for (;;) {
        int status;
        if (waitpid(child, &status, WNOHANG) == child)
            return status;
        siginfo_t info;
        const int number = sigwaitinfo(signals, &info);
        if (number < 0 || number == SIGCHLD || info.si_pid == child)
            continue;
        const bool reached_both = info.si_code == SI_KERNEL && number != SIGALRM &&
                                  !(number == SIGHUP && getsid(0) == getpid());
        if (!reached_both)
            kill(child, number);
    }
}

// Returns only in a container's first process, which no default action ends.
static int die_of(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); // the program's core is the one that matters
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return EXIT_SIGNAL + number;
}

// Returns the wait status. The signals stay blocked, so that a late one cannot change how qtune
// ends.
static int supervise(char **program) {
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < QT_COUNT(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    signal(SIGCHLD, SIG_DFL); // ignoring it would discard the exit status
    sigprocmask(SIG_BLOCK, &signals, &before);

    struct qt_settings settings;
    struct qt_error ignored;
    qt_settings_read(&settings, &ignored);
    const int report = settings.log ? qt_report_open(program[0]) : -1;
    const pid_t parent = getpid(), child = fork();
    if (child == 0)
        become(program, &before, parent, report);
    const int status =
        child < 0 ? W_EXITCODE(qt_error("cannot start %s: %s", program[0], strerror(errno)), 0)
                  : wait_and_pass_on(child, &signals);
    if (child > 0)
        qt_report_read(report);
    return status;
}

bool qt_run_hooked(char **program, const char *db_or_null, bool apply, int *status) {
    char *hook = qt_find_hook();
    if (!hook)
        return !qt_error("libqtune-ggml.so is neither beside qtune nor in its prefix's library "
                         "folder; build or install qtune again");
    char *preload = qt_preload_value(hook);
    const bool ready = preload && !setenv("LD_PRELOAD", preload, 1);
    if (!ready)
        qt_error("cannot preload %s: %s", hook, strerror(errno));
    free(preload);
    free(hook);
    export_path("QTUNE_DB", db_or_null ? db_or_null : getenv("QTUNE_DB"));
    export_path("QTUNE_STATS", getenv("QTUNE_STATS"));
    export_path("QTUNE_RECORD", getenv("QTUNE_RECORD"));
    if (ready)
        *status = supervise(apply ? qt_apply_settings(program) : program);
    return ready;
}

static int run(const struct qt_options *options) {
    int status = 0;
    if (!qt_run_hooked(options->operands, options->db, options->own[FLAG_APPLY], &status))
        return QT_EXIT_FAILED;
    return WIFSIGNALED(status) ? die_of(WTERMSIG(status)) : WEXITSTATUS(status);
}

const struct qt_command qt_run_command = {
    .name = "run",
    .usage = "[--db FILE] -- PROGRAM [ARGUMENT...]",
    .summary = "run a llama.cpp program on qtune's kernels",
    .details = "The program's exit status, or the signal that ended it, becomes qtune's.",
    .own = {[FLAG_APPLY] = {"apply", NULL, "add the model's tuned -t, -tb, -ub and -fa"}},
    .min_operands = 1,
    .max_operands = QT_ANY_OPERANDS,
    .takes_program = true,
    .run = run,
};
