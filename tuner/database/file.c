#include "tuner/database/file.h"

#include <stdlib.h>
#include <unistd.h>

#include "db/path.h"
#include "tuner/cli/output.h"

static const char *chosen_path(const struct qt_options *options, char user[PATH_MAX]) {
    const char *variable = getenv("QTUNE_DB");
    if (options->operand_count || options->db)
        return options->db ? options->db : options->operands[0];
    if (variable && *variable)
        return variable;
    if (!qt_db_user_path(user))
        return QT_DB_SYSTEM_PATH;
    const bool only_system = access(user, F_OK) && !access(QT_DB_SYSTEM_PATH, F_OK);
    return only_system ? QT_DB_SYSTEM_PATH : user;
}

int qt_with_chosen_db(const struct qt_options *options, enum qt_db_mode mode,
                      bool (*work)(struct qt_db *db, const struct qt_options *options)) {
    if (options->operand_count && options->db)
        return qt_usage_error("give the file as an operand or with --db, not both");
    char user[PATH_MAX];
    struct qt_db *db;
    const bool ok = qt_db_open(chosen_path(options, user), mode, &db) && work(db, options);
    const int status = ok ? QT_EXIT_DONE : qt_error("%s", qt_db_error(db));
    qt_db_close(db);
    return status;
}
