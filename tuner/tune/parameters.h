// The part of a tuning run that searches parameters and stores them.
#pragma once

#include "tuner/measure/sampling.h"
#include "tuner/tune/database.h"

// Searches for one operation and thread count, unless the database has that from this build and
// `afresh` is false. A search that is disturbed, or not done by `deadline`, is left for the next
// run. The harness' later races use what is found.
enum qt_outcome qt_tune_parameters(struct qt_tuning_db *db, const struct qt_operation *operation,
                                   int threads, size_t rotation_bytes, bool afresh,
                                   double deadline);
