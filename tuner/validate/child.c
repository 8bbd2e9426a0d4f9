#include "tuner/validate/child.h"

#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_NOT_STARTED = 127, POLL_MICROSECONDS = 10000 };

static void remove_variables(const char *prefix) {
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, prefix, strlen(prefix)) != 0)
            *kept++ = *entry;
    *kept = NULL;
}

static _Noreturn void become(const struct qt_child *child, const char *const *arguments,
                             const char *const *environment, int in, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_NOT_STARTED);
    dup2(in, STDIN_FILENO);
    dup2(child->out, STDOUT_FILENO);
    dup2(child->err, STDERR_FILENO);
    for (; environment && *environment; environment++) {
        if (strchr(*environment, '='))
            putenv((char *)*environment);
        else
            remove_variables(*environment);
    }
    execvp(arguments[0], (char *const *)arguments);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments[0], strerror(errno));
    _exit(EXIT_NOT_STARTED);
}

bool qt_child_start(struct qt_child *child, const char *const *arguments,
                    const char *const *environment, const char *input, struct qt_error *error) {
    signal(SIGCHLD, SIG_DFL); // ignoring it would discard the exit status
    const int in = memfd_create("stdin", MFD_CLOEXEC);
    *child = (struct qt_child){.pid = -1,
                               .out = memfd_create("stdout", MFD_CLOEXEC),
                               .err = memfd_create("stderr", MFD_CLOEXEC)};
    const pid_t parent = getpid();
    if (in >= 0 && child->out >= 0 && child->err >= 0 &&
        pwrite(in, input, strlen(input), 0) == (ssize_t)strlen(input))
        child->pid = fork();
    if (child->pid == 0)
        become(child, arguments, environment, in, parent);
    const int cause = errno;
    close(in);
    if (child->pid > 0)
        return true;
    child->ended = true;
    qt_child_free(child);
    return qt_fail(error, "cannot start %s: %s", arguments[0], strerror(cause));
}

bool qt_child_wait(struct qt_child *child, double seconds) {
    const double deadline = qt_now() + seconds;
    while (!child->ended) {
        if (waitpid(child->pid, &child->status, isinf(seconds) ? 0 : WNOHANG) == child->pid)
            child->ended = true;
        else if (qt_now() >= deadline)
            return false;
        else
            usleep(POLL_MICROSECONDS);
    }
    return true;
}

char *qt_child_fate(const struct qt_child *child) {
    if (WIFSIGNALED(child->status))
        return qt_text("died of a signal: %s", strsignal(WTERMSIG(child->status)));
    return qt_text("exited with status %d", WEXITSTATUS(child->status));
}

static char *contents(int file) {
    const off_t size = lseek(file, 0, SEEK_END);
    char *text = qt_need(calloc(size > 0 ? (size_t)size + 1 : 1, 1));
    if (size > 0 && pread(file, text, (size_t)size, 0) < 0)
        *text = '\0';
    return text;
}

char *qt_child_errors(const struct qt_child *child) {
    return contents(child->err);
}

void qt_child_free(struct qt_child *child) {
    if (!child->ended) {
        kill(child->pid, SIGKILL);
        qt_child_wait(child, INFINITY);
    }
    close(child->out);
    close(child->err);
}

static const char *last_line(char *text) {
    for (size_t length = strlen(text); length && text[length - 1] == '\n';)
        text[--length] = '\0';
    const char *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

json_t *qt_child_json(const char *const *arguments, const char *input, struct qt_error *error) {
    struct qt_child child;
    if (!qt_child_start(&child, arguments, NULL, input, error))
        return NULL;
    qt_child_wait(&child, INFINITY);
    char *output = contents(child.out);
    json_t *value = json_loads(output, JSON_ALLOW_NUL, NULL); // a token's text may be a NUL
    if (!value) {
        char *errors = qt_child_errors(&child), *fate = qt_child_fate(&child);
        qt_fail(error, "%s printed no JSON and %s%s%s", arguments[0], fate, *errors ? ": " : "",
                last_line(errors));
        free(errors);
        free(fate);
    }
    free(output);
    qt_child_free(&child);
    return value;
}
