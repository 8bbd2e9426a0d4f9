// The tuning command, for another that builds on it.
#pragma once

#include "tuner/cli/command.h"

enum { QT_TUNE_ALL, QT_TUNE_FORCE, QT_TUNE_KERNELS_ONLY, QT_TUNE_CASES }; // its own flags

extern const struct qt_command qt_tune_command;
