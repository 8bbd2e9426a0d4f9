// How this build's shapes, candidates and code are named in a database.
#pragma once

#include "db/db.h"
#include "variants/operation.h"

// A hash of the revisions of all variants that this CPU can run.
const char *qt_build_revision(void);

// False in a debug build or a sanitized one, whose times say nothing about a release.
bool qt_build_is_optimized(void);

// Whether a time with this revision was taken on the variant's present code.
bool qt_is_current(const struct qt_candidate *variant, const char *revision);

// Sets the operation, format and sizes of a race.
void qt_record_case(const struct qt_shape *shape, int64_t n, struct qt_db_race *race);

// The reverse. False if this build lacks the operation or the format, or has other dimensions.
bool qt_recorded_case(const struct qt_db_race *race, struct qt_shape *shape, int64_t *n);

// NULL, or what is absurd in a recorded case: it could not have run, or not in so little time.
const char *qt_absurd_in_case(const struct qt_db_race *race, const struct qt_shape *shape,
                              int64_t n, struct qt_label *text);
