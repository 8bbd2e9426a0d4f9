// The qtune command.
#include "tuner/cli/command.h"
#include "variants/permission/permission.h"

// Each is defined in its own folder as qt_NAME_command. The first runs when none is named.
// clang-format off
#define COMMANDS(X) \
    X(tune) \
    X(run) \
    X(record) \
    X(status) \
    X(show) \
    X(pack) \
    X(inspect) \
    X(info) \
    X(bench) \
    X(verify) \
    X(validate) \
    X(db_machines) \
    X(db_merge) \
    X(db_export) \
    X(db_prune) \
    /* in the order of --help */
// clang-format on

#define DECLARE(name) extern const struct qt_command qt_##name##_command;
#define LIST(name) &qt_##name##_command,

COMMANDS(DECLARE)

int main(int argc, char **argv) {
    static const struct qt_command *const commands[] = {COMMANDS(LIST) NULL};
    qt_request_features(); // a program that `qtune run` starts does not inherit the permission
    return qt_run_command_line(commands, argc, argv);
}
