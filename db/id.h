// Short names for long things, such as a kind of machine or a race. They are 64-bit FNV-1a hashes
// in hex. Databases store them, so the hash must never change.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { QT_ID_SIZE = 17 };

#define QT_EMPTY_HASH UINT64_C(0xcbf29ce484222325)

uint64_t qt_hash_bytes(uint64_t hash, const void *bytes, size_t count);
// Takes the final NUL too, so that a series of texts has only one reading.
uint64_t qt_hash_text(uint64_t hash, const char *text);
void qt_hash_id(uint64_t hash, char id[QT_ID_SIZE]);

void qt_text_id(const char *text, char id[QT_ID_SIZE]);
