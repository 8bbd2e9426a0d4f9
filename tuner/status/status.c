// qtune status: asks running processes what the hook is doing in them.
#include "tuner/cli/output.h"
#include "tuner/status/findings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { TUNED };

// Supervisors, routers and shells inherit the hook and have no use for it. So processes that have
// computed come first, then those that have met a ggml, then all with the hook.
static int rank_of(const struct qt_process *process, pid_t root) {
    if (process->status.graphs || *process->status.probe_fault || process->has_other_layout)
        return 4;
    return process->has_status ? 3 : process->has_hook ? 2 : process->pid == root;
}

static json_t *survey(pid_t root, bool must_be_tuned) {
    json_t *found = qt_need(json_array());
    pid_t *family = qt_process_family(root);
    int best = 1;
    for (const pid_t *pid = family; *pid; pid++) {
        struct qt_process process;
        if (!qt_process_read(*pid, &process))
            continue;
        const int rank = rank_of(&process, root);
        if (rank > best)
            json_array_clear(found);
        if (rank >= best)
            json_array_append_new(found, qt_findings(&process, must_be_tuned));
        best = QT_MAX(best, rank);
        qt_process_free(&process);
    }
    free(family);
    return found;
}

static int check_access(pid_t pid) {
    struct qt_process process;
    if (!qt_process_read(pid, &process))
        return errno == ENOENT || errno == ESRCH
                   ? qt_error("there is no process %d", pid)
                   : qt_error("cannot read process %d: %s; ask as its owner or as root", pid,
                              strerror(errno));
    qt_process_free(&process);
    return QT_EXIT_DONE;
}

static int status(const struct qt_options *options) {
    long root = 0;
    if (options->operand_count) {
        char *end;
        root = strtol(options->operands[0], &end, 10);
        if (*end || root < 1 || root > INT_MAX)
            return qt_usage_error("'%s' is not a process id", options->operands[0]);
        if (check_access((pid_t)root))
            return QT_EXIT_FAILED;
    }
    json_t *found = survey((pid_t)root, options->own[TUNED]), *findings;
    bool healthy = json_array_size(found);
    if (!healthy)
        qt_error("no process that you may read has the hook in it; start one with `qtune run`");
    size_t i;
    json_array_foreach(found, i, findings) {
        healthy &= json_is_true(json_object_get(findings, "healthy"));
        if (!options->json)
            qt_print_findings(findings);
    }
    if (options->json)
        qt_print_json(json_pack("{sb sO}", "healthy", healthy, "processes", found));
    json_decref(found);
    return healthy ? QT_EXIT_DONE : QT_EXIT_FAILED;
}

const struct qt_command qt_status_command = {
    .name = "status",
    .usage = "[PID]",
    .summary = "say what the hook is doing in running programs",
    .details =
        "Asks a process and its descendants, or all that you may read. Exits with 0 only if\n"
        "qtune computes in each that runs a model.",
    .own = {[TUNED] = {"tuned", NULL,
                       "also fail unless they are tuned for their models, and current"}},
    .max_operands = 1,
    .run = status,
};
