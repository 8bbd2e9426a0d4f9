#include "tuner/database/file.h"

#include <stdlib.h>
#include <unistd.h>

#include "tuner/cli/output.h"

static const char *chosen_path(const struct qt_options *options, char user[PATH_MAX]) {
    const char *variable = getenv("QTUNE_DB");
    if (options->db)
        return options->db;
    if (variable && *variable)
        return variable;
    if (!qt_db_user_path(user))
        return QT_DB_SYSTEM_PATH;
    const bool only_system = access(user, F_OK) && !access(QT_DB_SYSTEM_PATH, F_OK);
    return only_system ? QT_DB_SYSTEM_PATH : user;
}

struct qt_db *qt_open_chosen_db(const struct qt_options *options, enum qt_db_mode mode) {
    char user[PATH_MAX];
    struct qt_error error;
    struct qt_db *db = qt_db_open(chosen_path(options, user), mode, &error);
    if (!db)
        qt_error("%s", error.text);
    return db;
}
