// The reader's one-line errors.
#pragma once

#include "tuner/gguf/model.h"

#define QT_GGUF_FETCH_AGAIN "download it again"

// Sets "PATH: MESSAGE" and returns false.
__attribute__((format(printf, 3, 4))) bool qt_gguf_fail(struct qt_model_error *error,
                                                        const char *path, const char *format, ...);

// Like qt_gguf_fail, with the text of errno as the message.
bool qt_gguf_fail_errno(struct qt_model_error *error, const char *path);

// Returns whether value <= limit, and sets the error if not.
bool qt_gguf_within(struct qt_model_error *error, const char *path, const char *what,
                    uint64_t value, uint64_t limit);
