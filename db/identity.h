// Short names for long things: a kind of machine, a build of ggml.
#pragma once

#include "db/error.h"

enum { QT_ID_SIZE = 17 }; // 16 hex digits

// These are stored in databases: the hash must never change.
void qt_text_id(const char *text, char id[QT_ID_SIZE]);

// A host's identity is that of the library that holds its CPU backend: the file that dladdr names
// for the function that the CPU backend's registry returns for "ggml_backend_set_n_threads".
bool qt_file_id(const char *path, char id[QT_ID_SIZE], struct qt_error *error);

// Whether both paths lead to one existing file.
bool qt_same_file(const char *a, const char *b);
