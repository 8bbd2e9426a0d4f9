// What a merge or a pruning leaves in a file.
#pragma once

#include "db/maintain.h"

// Prints one line or a JSON object. `action` is what happened to the changed rows, in one word.
void qt_print_totals(const struct qt_db_totals *totals, const char *action, bool dry_run,
                     bool json);
