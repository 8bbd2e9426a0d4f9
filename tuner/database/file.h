// The file that a `qtune db` command works on.
#pragma once

#include "db/db.h"
#include "tuner/cli/command.h"

// Opens the operand or --db, or else QTUNE_DB, or else the user's file if there is one, or else the
// system's. It then runs `work`, which returns false with the database's error set. It prints what
// goes wrong, and returns an enum qt_exit.
int qt_with_chosen_db(const struct qt_options *options, enum qt_db_mode mode,
                      bool (*work)(struct qt_db *db, const struct qt_options *options));
