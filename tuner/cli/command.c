// Finds the command, parses its flags and prints its help.
#include "tuner/cli/command.h"

#include "tuner/cli/options.h"
#include "tuner/cli/output.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

// What getopt_long returns for shared flag 0 and own flag 0.
enum { FIRST_SHARED = 256, FIRST_OWN = FIRST_SHARED + QT_SHARED_FLAGS };

static int own_flag_count(const struct qt_command *command) {
    int count = 0;
    while (count < QT_MAX_OWN_FLAGS && command->own[count].name)
        count++;
    return count;
}

static bool takes(const struct qt_command *command, int shared_flag) {
    return (command->flags | QT_COMMON_FLAGS) >> shared_flag & 1;
}

static struct option getopt_row(const struct qt_flag_help *flag, int code) {
    return (struct option){flag->name, flag->argument ? required_argument : no_argument, NULL,
                           code};
}

// Parses argv[1..argc). Returns the index of the first operand, or -1 after a message.
static int parse_flags(const struct qt_command *command, bool stop_at_operand, int argc,
                       char **argv, struct qt_options *options) {
    struct option table[QT_SHARED_FLAGS + QT_MAX_OWN_FLAGS + 1] = {0};
    int rows = 0;
    for (int i = 0; i < QT_SHARED_FLAGS; i++)
        if (takes(command, i))
            table[rows++] = getopt_row(&qt_shared_flags[i], FIRST_SHARED + i);
    for (int i = 0; i < own_flag_count(command); i++)
        table[rows++] = getopt_row(&command->own[i], FIRST_OWN + i);

    optind = 0;
    for (;;) {
        const int code = getopt_long(argc, argv, stop_at_operand ? "+:h" : ":h", table, NULL);
        if (code == -1)
            return optind;
        if (code >= FIRST_OWN) {
            options->own[code - FIRST_OWN] = optarg ? optarg : "";
        } else if (code >= FIRST_SHARED) {
            if (!qt_set_flag(options, 1 << (code - FIRST_SHARED), optarg))
                return -1;
        } else if (code == 'h') {
            options->given |= QT_FLAG_HELP;
        } else {
            const char letter[] = {'-', (char)optopt, '\0'};
            qt_error(code == ':' ? "%s needs a value" : "unknown flag '%s'; try --help",
                     optopt && optopt < FIRST_SHARED ? letter : argv[optind - 1]);
            return -1;
        }
    }
}

// How many of the words spell the command's name: 0 if they do not.
static int words_of_name(const char *name, char **words) {
    for (int count = 0; words[count];) {
        const size_t length = strcspn(name, " ");
        if (strlen(words[count]) != length || strncmp(words[count], name, length) != 0)
            break;
        count++;
        if (!name[length])
            return count;
        name += length + 1;
    }
    return 0;
}

// Whether the word starts two-word commands, as "db" does.
static bool is_group(const struct qt_command *command, const char *word) {
    const size_t length = strlen(word);
    return !strncmp(command->name, word, length) && command->name[length] == ' ';
}

static void list_commands(FILE *stream, const struct qt_command *const *commands,
                          const char *group) {
    for (; *commands; commands++)
        if (!group || is_group(*commands, group))
            fprintf(stream, "  %-20s%s\n", (*commands)->name, (*commands)->summary);
}

static void print_flag(const struct qt_flag_help *flag) {
    char left[64];
    snprintf(left, sizeof left, "--%s %s", flag->name, flag->argument ? flag->argument : "");
    printf("  %-19s %s\n", left, flag->help);
}

static void print_help(const struct qt_command *const *commands, const struct qt_command *command) {
    if (command == commands[0])
        printf("Usage: qtune [FLAGS] %s\n       qtune COMMAND [FLAGS]\n", command->usage);
    else
        printf("Usage: qtune %s [FLAGS]%s%s\n", command->name, command->usage ? " " : "",
               command->usage ? command->usage : "");
    printf("\n%s\n", command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    if (command == commands[0]) {
        printf("\nCommands:\n");
        list_commands(stdout, commands + 1, NULL);
    }
    printf("\nFlags:\n");
    for (int i = 0; i < own_flag_count(command); i++)
        print_flag(&command->own[i]);
    for (int i = 0; i < QT_SHARED_FLAGS; i++)
        if (takes(command, i))
            print_flag(&qt_shared_flags[i]);
}

static int unknown_command(const struct qt_command *const *commands, char **words) {
    for (const struct qt_command *const *command = commands; *command; command++) {
        if (!is_group(*command, words[0]))
            continue;
        const bool help = words[1] && (!strcmp(words[1], "--help") || !strcmp(words[1], "-h"));
        fprintf(help ? stdout : stderr, "Usage: qtune %s COMMAND\n\nCommands:\n", words[0]);
        list_commands(help ? stdout : stderr, commands, words[0]);
        return help ? QT_EXIT_DONE : QT_EXIT_USAGE;
    }
    return qt_usage_error("unknown command '%s'; try --help", words[0]);
}

static int check_and_run(const struct qt_command *command, const struct qt_options *options) {
    for (int i = 0; i < QT_SHARED_FLAGS; i++)
        if (options->given >> i & 1 && !takes(command, i))
            return qt_usage_error("%s does not take --%s", command->name, qt_shared_flags[i].name);
    if (options->ggml_count > 1 && !command->many_ggml)
        return qt_usage_error("--ggml is given twice");
    if (options->operand_count < command->min_operands)
        return qt_usage_error("usage: qtune %s %s", command->name, command->usage);
    if (options->operand_count > command->max_operands)
        return qt_usage_error("unexpected argument '%s'; try --help",
                              options->operands[command->max_operands]);
    return command->run(options);
}

static int parse_and_run(const struct qt_command *const *commands, int argc, char **argv) {
    const struct qt_command *command = commands[0];
    struct qt_options options = {0};
    int first = parse_flags(command, true, argc, argv, &options);
    if (first >= 0 && first < argc) {
        int words = 0;
        for (int i = 1; commands[i] && !words; i++)
            if ((words = words_of_name(commands[i]->name, argv + first)))
                command = commands[i];
        if (!words)
            return unknown_command(commands, argv + first);
        for (int i = 0; i < QT_MAX_OWN_FLAGS; i++)
            if (options.own[i])
                return qt_usage_error("%s does not take --%s", command->name,
                                      commands[0]->own[i].name);
        argc -= first + words - 1;
        argv += first + words - 1;
        first = parse_flags(command, command->takes_program, argc, argv, &options);
    }
    if (first < 0)
        return QT_EXIT_USAGE;
    options.operands = argv + first;
    options.operand_count = argc - first;

    if (options.given & QT_FLAG_HELP)
        print_help(commands, command);
    else if (options.given & QT_FLAG_VERSION)
        puts("qtune " QT_VERSION);
    else
        return check_and_run(command, &options);
    return QT_EXIT_DONE;
}

int qt_run_command_line(const struct qt_command *const *commands, int argc, char **argv) {
    const int status = parse_and_run(commands, argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return qt_error("cannot write the output: %s", strerror(errno));
    return status;
}
