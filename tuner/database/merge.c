// `qtune db merge`
#include "tuner/cli/output.h"
#include "tuner/database/totals.h"

static int merge(const struct qt_options *options) {
    if (options->db)
        return qt_usage_error("db merge takes no --db: its first operand is the file to write");
    struct qt_db_totals totals;
    struct qt_db *db;
    const bool ok = qt_db_merge(options->operands[0], (const char *const *)options->operands + 1,
                                options->operand_count - 1, &totals, &db);
    if (ok)
        qt_print_totals(&totals, "merged", false, options->json);
    const int status = ok ? QT_EXIT_DONE : qt_error("%s", qt_db_error(db));
    qt_db_close(db);
    return status;
}

const struct qt_command qt_db_merge_command = {
    .name = "db merge",
    .usage = "OUT IN...",
    .summary = "add the rows of databases to another",
    .details =
        "OUT keeps its own rows, and is made if it does not exist. Of two races of one case\n"
        "the newer stays, and so does any failure, so order and repeats do not matter.",
    .min_operands = 2,
    .max_operands = QT_ANY_OPERANDS,
    .run = merge,
};
