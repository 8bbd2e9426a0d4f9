// A pack file: the packs of one model, which `qtune pack` writes and processes map and share.
//
//     | header | an entry for each tensor, by name | zeros to a multiple of 4096 | the packs |
//
// It is a cache, and a digest covers each of its bytes. Numbers are little-endian.
#pragma once

#include "dispatch/support/error.h"
#include "variants/operation.h"

#include <limits.h>
#include <sys/stat.h>

#define QT_PACK_SUFFIX ".qpack"
#define QT_PACK_MAGIC "QTUNEPAK"

enum { QT_PACK_VERSION = 1, QT_SAMPLE_BYTES = 512 };

struct qt_pack_header {
    char magic[8];
    uint64_t digest; // of all that follows, up to the packs
    uint32_t version, count;
    uint64_t file_bytes;
    char model[2016]; // the path that it was made from, for listings only
};

struct qt_pack_entry {
    char name[64];
    char operation[16], format[16], hold[16];
    int64_t sizes[8], slices;
    uint64_t layout; // from qt_layout_digest
    uint64_t sample; // from qt_sample_digest
    // Sums over the slices, each digested with its index as the seed.
    uint64_t original_digest, pack_digest;
    uint64_t offset; // in the file
};

struct qt_pack_table {
    struct qt_pack_header header;
    struct qt_pack_entry entries[];
};

bool qt_has_pack_suffix(const char *path);

size_t qt_pack_table_bytes(size_t count); // with the zeros that follow it
uint64_t qt_pack_table_digest(const struct qt_pack_table *table);

// An entry with its name, shape, slices and hold, and otherwise zeros.
struct qt_pack_entry qt_new_pack_entry(const char *name, const struct qt_shape *shape,
                                       int64_t slices, enum qt_hold hold);
// False if this qtune does not know what an entry describes.
bool qt_read_pack_entry(const struct qt_pack_entry *entry, struct qt_shape *shape,
                        enum qt_hold *hold);

// The digest of a fixed tensor's pack. It changes with the layout, and not with the compiler or the
// CPU. 0 without memory.
uint64_t qt_layout_digest(const struct qt_shape *shape, enum qt_hold hold);

// The digest of a tensor's first bytes, which tells most models apart without reading them.
uint64_t qt_sample_digest(const void *original, size_t bytes);
uint64_t qt_sample_digest_in(int file, int64_t offset, size_t bytes);

struct qt_pack_file {
    char path[PATH_MAX];
    int descriptor;
    struct stat status;
    struct qt_pack_table *table;
};

// Reads the table and checks its digest. Messages say what is wrong without naming the file.
bool qt_pack_file_open(struct qt_pack_file *file, const char *path, struct qt_error *error);
void qt_pack_file_close(struct qt_pack_file *file);

// Whether the file is trusted, whole and in this qtune's layouts. It does not read the packs.
bool qt_pack_file_is_usable(const struct qt_pack_file *file, struct qt_error *error);

const struct qt_pack_entry *qt_pack_entry_named(const struct qt_pack_file *file, const char *name);
