// Loads this machine's races from a database.
#pragma once

#include "dispatch/plan/races.h"

// Reads the file that the settings name, or else the user's or the system's, and closes it. The
// status says how that went.
void qt_races_load(struct qt_races *races, enum qt_db_mode mode);
