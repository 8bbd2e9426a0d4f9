// What follows from the state of a process.
#pragma once

#include "tuner/status/process.h"

#include <jansson.h>

// One entry of `qtune status --json`. Its `problems` say why it is not healthy, and what to do.
json_t *qt_findings(const struct qt_process *process, bool must_be_tuned);

void qt_print_findings(const json_t *findings);
