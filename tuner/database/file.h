// The file that a `qtune db` command works on.
#pragma once

#include "db/db.h"
#include "tuner/cli/command.h"

// Opens --db, or else QTUNE_DB, or else the user's file if there is one, or else the system's.
// It prints what goes wrong and returns NULL.
struct qt_db *qt_open_chosen_db(const struct qt_options *options, enum qt_db_mode mode);
