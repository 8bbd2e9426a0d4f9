// What backs a range of memory, and giving its pages back once a pack has taken their place.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum qt_mapping_kind {
    QT_MAPPING_OTHER,     // anonymous, writable or unknown
    QT_MAPPING_FILE_VIEW, // read-only and shared: the file has all that the pages hold
    QT_MAPPING_FILE_COPY, // read-only and private: a page may have been written earlier
    QT_MAPPING_LOAN,      // anonymous, and proven to hold a file's bytes; see loans.h
    QT_MAPPING_ERASABLE,  // anonymous, and restored from its pack before anything reads it
};

// The last mapping that was looked up. Start with zeros.
struct qt_mapping {
    uintptr_t begin, end;
    enum qt_mapping_kind kind;
};

// One of the first three kinds.
enum qt_mapping_kind qt_mapping_of(struct qt_mapping *last, const void *data, size_t bytes);

struct qt_page_range {
    char *first;
    size_t bytes; // may be 0
};

struct qt_page_range qt_pages_within(const void *data, size_t bytes);

bool qt_is_locked(const void *data, size_t bytes); // by mlock, in part or whole

// Takes the whole pages of a range out of the resident set. They still read as before, except
// that erased ones cannot be touched at all: a reader that was overlooked must not find zeros.
void qt_give_back(enum qt_mapping_kind kind, const void *data, size_t bytes);

// Makes an erased range accessible, to be filled again.
void qt_unerase(const void *data, size_t bytes);
