#include "tuner/measure/worker.h"

#include "tuner/measure/clock.h"
#include "tuner/measure/operands.h"
#include "tuner/operations/adapter.h"
#include "variants/permission/permission.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MILLISECONDS = 100, START_SECONDS = 120 };

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};

static volatile sig_atomic_t interruption;

static void note_interruption(int signal_number) {
    interruption = signal_number;
}

void qt_catch_interrupts(void) {
    const struct sigaction action = {.sa_handler = note_interruption, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool qt_was_interrupted(void) {
    return interruption;
}

void qt_end_if_interrupted(void) {
    if (!interruption)
        return;
    fflush(stdout);
    signal(interruption, SIG_DFL);
    raise(interruption);
}

struct greeting {
    bool ok;
    struct qt_peer_info info;
    struct qt_plan_host as_host;
    struct qt_error error;
};

static bool hosts_ggml(const struct qt_worker *worker) {
    return *worker->place.library;
}

static void isolate(pid_t parent, int log) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    setpgid(0, 0); // the terminal's signals are for the command
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    for (size_t i = 0; i < QT_COUNT(fault_signals); i++)
        signal(fault_signals[i], SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setenv("GGML_NO_BACKTRACE", "1", 1);
    // Freed weights stay in the heap, which spares the next ones their page faults.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
}

static void describe_as_host(const struct qt_peer *peer, struct qt_plan_host *host) {
    host->present = true;
    host->uses_amx = qt_granted_features() && strstr(peer->info.features, "AMX_INT8");
    memcpy(host->id, peer->info.id, sizeof host->id);
    QT_EACH_OPERATION (operation)
        for (int format = 0; format < operation->format_count; format++)
            host->lacks[qt_operation_index(operation)][format] =
                !qt_tuning_adapter_of(operation)->peer_has(peer, format);
}

_Noreturn static void serve(const struct qt_worker *worker, int socket) {
    static struct qt_peer peer;
    struct greeting greeting = {0};
    greeting.ok = !hosts_ggml(worker) || qt_peer_load(&worker->place, &peer, &greeting.error);
    greeting.info = peer.info;
    if (greeting.ok && hosts_ggml(worker))
        describe_as_host(&peer, &greeting.as_host);
    send(socket, &greeting, sizeof greeting, MSG_NOSIGNAL);
    struct qt_request request;
    while (recv(socket, &request, sizeof request, 0) == sizeof request) {
        struct qt_reply reply = {0};
        if (hosts_ggml(worker))
            qt_answer_in_ggml(&peer, &request, &reply);
        else
            qt_answer_own(&request, &reply);
        send(socket, &reply, sizeof reply, MSG_NOSIGNAL);
    }
    _exit(0);
}

// Returns its wait status.
static int end_process(struct qt_worker *worker) {
    int status = 0;
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, &status, 0);
    close(worker->socket);
    close(worker->log);
    worker->pid = 0;
    return status;
}

void qt_worker_stop(struct qt_worker *worker) {
    if (worker->pid)
        end_process(worker);
}

static void read_last_line(int log, char *line, size_t size) {
    const off_t end = lseek(log, 0, SEEK_END), room = (off_t)size - 1;
    ssize_t length = pread(log, line, room, QT_MAX(end - room, 0));
    while (length > 0 && line[length - 1] == '\n')
        length--;
    line[QT_MAX(length, 0)] = '\0';
    const char *start = strrchr(line, '\n');
    if (start)
        memmove(line, start + 1, strlen(start));
}

// Only a fault counts against the candidate: the kernel's killing it for memory does not.
static void explain_death(struct qt_worker *worker, struct qt_reply *reply) {
    char words[256];
    read_last_line(worker->log, words, sizeof words);
    const int status = end_process(worker);
    const int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const char *cause = signal_number ? strsignal(signal_number) : "it exited";
    *reply = (struct qt_reply){0};
    qt_reply_problem(reply, QT_VERDICT_ERROR, "the measuring process ended: %s",
                     *words && !signal_number ? words : cause);
    for (size_t i = 0; i < QT_COUNT(fault_signals); i++)
        if (signal_number == fault_signals[i])
            qt_reply_problem(reply, QT_VERDICT_FAILED, "crashed: %s",
                             signal_number == SIGABRT && *words ? words : cause);
}

static enum qt_answer await(const struct qt_worker *worker, double until) {
    for (;;) {
        if (interruption)
            return QT_INTERRUPTED;
        const double left = QT_MAX(1e3 * (until - qt_now()), 0);
        if (poll(&(struct pollfd){worker->socket, POLLIN, 0}, 1,
                 (int)QT_MIN(left + 1, POLL_MILLISECONDS)) > 0)
            return QT_ANSWERED;
        if (left == 0)
            return QT_UNANSWERED;
    }
}

static bool receive_greeting(struct qt_worker *worker, struct qt_error *error) {
    struct greeting greeting;
    const char *name = hosts_ggml(worker) ? worker->place.library : "the measuring process";
    if (await(worker, qt_now() + START_SECONDS) != QT_ANSWERED)
        return qt_fail(error, "%s: %s", name, interruption ? "interrupted" : "it does not start");
    if (recv(worker->socket, &greeting, sizeof greeting, 0) != sizeof greeting) {
        struct qt_reply reply;
        explain_death(worker, &reply);
        return qt_fail(error, "%s: %s", name, reply.problem);
    }
    worker->info = greeting.info;
    worker->as_host = greeting.as_host;
    *error = greeting.error;
    return greeting.ok;
}

bool qt_worker_start(struct qt_worker *worker, struct qt_error *error) {
    int ends[2];
    worker->log = memfd_create("qtune worker", MFD_CLOEXEC);
    if (worker->log < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return qt_fail(error, "cannot start a process: %s", strerror(errno));
    fflush(NULL);
    const pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        close(ends[0]);
        isolate(parent, worker->log);
        serve(worker, ends[1]);
    }
    if (pid < 0)
        qt_fail(error, "cannot start a process: %s", strerror(errno));
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        close(worker->log);
        return false;
    }
    worker->pid = pid;
    worker->socket = ends[0];
    if (receive_greeting(worker, error))
        return true;
    qt_worker_stop(worker);
    return false;
}

enum qt_answer qt_worker_ask(struct qt_worker *worker, const struct qt_request *request,
                             double until, struct qt_reply *reply) {
    struct qt_error error;
    if (!worker->pid && !qt_worker_start(worker, &error)) {
        qt_reply_problem(reply, QT_VERDICT_ERROR, "%s", error.text);
        return interruption ? QT_INTERRUPTED : QT_ANSWERED;
    }
    send(worker->socket, request, sizeof *request, MSG_NOSIGNAL);
    // The threads of OpenMP and BLAS spin on for up to 200 ms, so a ggml is stopped between
    // its turns.
    if (hosts_ggml(worker))
        kill(worker->pid, SIGCONT);
    const enum qt_answer answer = await(worker, until);
    if (answer == QT_ANSWERED && recv(worker->socket, reply, sizeof *reply, 0) != sizeof *reply)
        explain_death(worker, reply);
    else if (answer != QT_ANSWERED || reply->verdict >= QT_VERDICT_FAILED)
        end_process(worker); // a wrong variant may have spoilt its memory too
    else if (hosts_ggml(worker))
        kill(worker->pid, SIGSTOP);
    return answer;
}
