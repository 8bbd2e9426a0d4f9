// A subcommand of qtune, and its parsed command line.
#pragma once

#include "variants/operation.h"

#include <stdio.h>

enum qt_exit { QT_EXIT_DONE = 0, QT_EXIT_FAILED = 1, QT_EXIT_USAGE = 2 };

// Flags that mean the same wherever they are taken.
enum qt_flag {
    QT_FLAG_MODEL = 1 << 0,
    QT_FLAG_OPERATION = 1 << 1,
    QT_FLAG_FORMAT = 1 << 2,
    QT_FLAG_SHAPE = 1 << 3,
    QT_FLAG_CONTEXT = 1 << 4,
    QT_FLAG_CACHE_TYPE = 1 << 5,
    QT_FLAG_BATCH = 1 << 6,
    QT_FLAG_THREADS = 1 << 7,
    QT_FLAG_BUDGET = 1 << 8,
    QT_FLAG_DB = 1 << 9,
    QT_FLAG_GGML = 1 << 10,
    QT_FLAG_JSON = 1 << 11,
    QT_FLAG_HELP = 1 << 12,
    QT_FLAG_VERSION = 1 << 13,
    // These choose the shapes that a command measures or shows.
    QT_TARGET_FLAGS = QT_FLAG_MODEL | QT_FLAG_OPERATION | QT_FLAG_FORMAT | QT_FLAG_SHAPE |
                      QT_FLAG_CONTEXT | QT_FLAG_CACHE_TYPE,
    // Every command takes these.
    QT_COMMON_FLAGS = QT_FLAG_DB | QT_FLAG_GGML | QT_FLAG_JSON | QT_FLAG_HELP | QT_FLAG_VERSION,
};

enum { QT_MAX_LIST = 32, QT_MAX_GGML = 8, QT_MAX_OWN_FLAGS = 8, QT_ANY_OPERANDS = 1 << 30 };

// Ascending, without repeats.
struct qt_numbers {
    int count;
    int at[QT_MAX_LIST];
};

struct qt_matrix_size {
    int64_t m, k;
};

// What was not given is 0 or NULL.
struct qt_options {
    uint32_t given; // enum qt_flag
    const char *db;
    const char *models[QT_MAX_LIST];
    int model_count;
    const char *ggml[QT_MAX_GGML];
    int ggml_count;
    bool json;
    // Ask qt_is_selected about these. A cache type is a format of an operation without weights.
    bool operations[QT_MAX_OPERATIONS], formats[QT_MAX_OPERATIONS][QT_MAX_FORMATS];
    bool cache_types[QT_MAX_OPERATIONS][QT_MAX_FORMATS];
    struct qt_numbers contexts, batches, threads;
    struct qt_matrix_size shapes[QT_MAX_LIST];
    int shape_count;
    double budget; // seconds
    // The value of each of the command's own flags, in their order; "" for a switch.
    const char *own[QT_MAX_OWN_FLAGS];
    char **operands; // ends with NULL
    int operand_count;
};

struct qt_flag_help {
    const char *name;     // without the dashes
    const char *argument; // NULL for a switch
    const char *help;
};

struct qt_command {
    const char *name;    // one or two words: "show", "db merge"
    const char *usage;   // what follows the name: "OUT IN..."
    const char *summary; // one line
    const char *details; // more lines for its --help, or NULL
    uint32_t flags;      // enum qt_flag, beside the common ones
    struct qt_flag_help own[QT_MAX_OWN_FLAGS];
    int min_operands, max_operands;
    bool takes_program;                           // flags end at the first operand
    bool many_ggml;                               // --ggml may be repeated
    int (*run)(const struct qt_options *options); // returns an enum qt_exit
};

// Runs the command that the arguments name, or commands[0] if they name none. `commands` ends with
// NULL. Returns the exit status.
int qt_run_command_line(const struct qt_command *const *commands, int argc, char **argv);
