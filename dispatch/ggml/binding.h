// A ggml's functions, formats and identity. The hook and the tuner both find them through this, so
// that they agree on what a ggml can do and on which one a stored time was taken in.
#pragma once

#include "db/id.h"
#include "dispatch/ggml/abi.h"
#include "dispatch/support/error.h"

// Looks every function of the table up with dlsym. Those that are missing are NULL.
struct qt_ggml qt_ggml_bind(void *scope);

// What qt_ggml_format_of gives beside the ids of formats. The first is for integers and doubles.
enum { QT_UNQUANTIZED = -1, QT_UNKNOWN_FORMAT = -2 };

// The format of a type id that this ggml has: ggml aborts on an id past its last.
int qt_ggml_format_of(const struct qt_ggml *ggml, int type);

// The type id under which the ggml in `scope` has a format, or -1.
int qt_ggml_type_of(const struct qt_ggml *ggml, void *scope, int format);

// A host's id is the hash of the library that holds its CPU backend. That is the file in which
// dladdr finds the backend's function "ggml_backend_set_n_threads".
bool qt_file_id(const char *path, char id[QT_ID_SIZE], struct qt_error *error);
