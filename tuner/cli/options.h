// The shared flags and their values.
#pragma once

#include "tuner/cli/command.h"

enum {
    QT_SHARED_FLAGS = 14,
    QT_MAX_CONTEXT = 1 << 24,
    QT_MAX_BATCH = 8192,
    QT_MAX_THREAD_COUNT = 4096
};

// In the order of enum qt_flag's bits.
extern const struct qt_flag_help qt_shared_flags[QT_SHARED_FLAGS];

// Stores a flag's value, or says what is wrong with it and returns false.
bool qt_set_flag(struct qt_options *options, enum qt_flag flag, const char *value);

// Whether --operation, --format and --cache-type leave this in. Without --operation, --format and
// --shape speak of weights, and leave out the operations that have none unless a flag asks for
// them.
bool qt_is_selected(const struct qt_options *options, const struct qt_operation *operation,
                    int format);

// A whole decimal number in [1, most], or a message that names the flag and false.
bool qt_parse_count(const char *flag, const char *text, int64_t most, int64_t *out);

// False if the list is full.
bool qt_numbers_add(struct qt_numbers *numbers, int number);
