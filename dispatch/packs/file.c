#include "dispatch/packs/file.h"

#include "dispatch/packs/digest.h"
#include "dispatch/packs/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TABLE_ALIGNMENT = 4096, MAX_ENTRIES = 1 << 20 };

_Static_assert(sizeof(struct qt_pack_header) == 2048 && sizeof(struct qt_pack_entry) == 224,
               "another size needs another version");
_Static_assert(QT_MAX_DIMENSIONS <= 8, "an entry has eight sizes");

bool qt_has_pack_suffix(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strcmp(dot, QT_PACK_SUFFIX);
}

size_t qt_pack_table_bytes(size_t count) {
    const size_t bytes = sizeof(struct qt_pack_table) + count * sizeof(struct qt_pack_entry);
    return QT_DIV_UP(bytes, TABLE_ALIGNMENT) * TABLE_ALIGNMENT;
}

uint64_t qt_pack_table_digest(const struct qt_pack_table *table) {
    const size_t first = offsetof(struct qt_pack_header, version);
    return qt_digest(0, (const char *)table + first,
                     qt_pack_table_bytes(table->header.count) - first);
}

struct qt_pack_entry qt_new_pack_entry(const char *name, const struct qt_shape *shape,
                                       int64_t slices, enum qt_hold hold) {
    struct qt_pack_entry entry = {.slices = slices};
    snprintf(entry.name, sizeof entry.name, "%s", name);
    snprintf(entry.operation, sizeof entry.operation, "%s", shape->operation->name);
    snprintf(entry.format, sizeof entry.format, "%s", qt_format_name(shape));
    snprintf(entry.hold, sizeof entry.hold, "%s", qt_hold_name(hold));
    memcpy(entry.sizes, shape->sizes, sizeof shape->sizes);
    return entry;
}

bool qt_read_pack_entry(const struct qt_pack_entry *entry, struct qt_shape *shape,
                        enum qt_hold *hold) {
    const struct qt_operation *operation = qt_operation_named(entry->operation);
    if (!operation || !qt_has_weights(operation))
        return false;
    *shape = (struct qt_shape){.operation = operation};
    memcpy(shape->sizes, entry->sizes, sizeof shape->sizes);
    while (shape->format < operation->format_count &&
           strcmp(qt_format_name(shape), entry->format) != 0)
        shape->format++;
    *hold = strcmp(entry->hold, qt_hold_name(QT_HOLD_PACKED)) ? QT_HOLD_EXPANDED : QT_HOLD_PACKED;
    return shape->format < operation->format_count && !strcmp(entry->hold, qt_hold_name(*hold)) &&
           !operation->flaw(shape, &(struct qt_label){""});
}

static uint64_t digest_of_a_pack(const struct qt_operation *operation, int format,
                                 enum qt_hold hold) {
    struct qt_check checks[QT_MAX_CHECKS];
    operation->list_checks(format, checks);
    const struct qt_shape *shape = &checks[0].shape;
    const size_t bytes = qt_whole_pages(operation->stored_bytes(shape, hold));
    const size_t all = bytes + operation->stored_bytes(shape, QT_HOLD_NATIVE);
    char *pack = qt_pages_new(all);
    if (!pack)
        return 0;
    operation->make_stored(shape, pack + bytes);
    operation->pack(shape, hold, pack + bytes, pack, 0, 1);
    const uint64_t digest = qt_digest(0, pack, operation->stored_bytes(shape, hold));
    qt_pages_free(pack, all);
    return digest;
}

uint64_t qt_layout_digest(const struct qt_shape *shape, enum qt_hold hold) {
    static _Atomic uint64_t known[QT_MAX_OPERATIONS][QT_MAX_FORMATS][2];
    _Atomic uint64_t *digest =
        &known[qt_operation_index(shape->operation)][shape->format][hold == QT_HOLD_EXPANDED];
    if (!*digest)
        *digest = digest_of_a_pack(shape->operation, shape->format, hold);
    return *digest;
}

uint64_t qt_sample_digest(const void *original, size_t bytes) {
    return qt_digest(0, original, QT_MIN(bytes, (size_t)QT_SAMPLE_BYTES));
}

uint64_t qt_sample_digest_in(int file, int64_t offset, size_t bytes) {
    char sample[QT_SAMPLE_BYTES];
    const ssize_t got = pread(file, sample, QT_MIN(bytes, sizeof sample), offset);
    return qt_sample_digest(sample, (size_t)QT_MAX(got, 0));
}

#define END_TEXT(text) ((text)[sizeof(text) - 1] = '\0')

static void end_texts(struct qt_pack_table *table) {
    END_TEXT(table->header.model);
    for (struct qt_pack_entry *at = table->entries; at < table->entries + table->header.count;
         at++) {
        END_TEXT(at->name);
        END_TEXT(at->operation);
        END_TEXT(at->format);
        END_TEXT(at->hold);
    }
}

static bool read_table(struct qt_pack_file *file, struct qt_error *error) {
    if (file->descriptor < 0 || fstat(file->descriptor, &file->status))
        return qt_fail(error, "cannot be read: %s", strerror(errno));
    if (!S_ISREG(file->status.st_mode))
        return qt_fail(error, "is not a regular file");
    struct qt_pack_header header = {0};
    const ssize_t got = pread(file->descriptor, &header, sizeof header, 0);
    if (got < 0)
        return qt_fail(error, "cannot be read: %s", strerror(errno));
    if (memcmp(header.magic, QT_PACK_MAGIC, QT_MIN((size_t)got, sizeof header.magic)) != 0)
        return qt_fail(error, "is damaged, or no pack file");
    if (got < (ssize_t)sizeof header)
        return qt_fail(error, "is cut off");
    if (header.version != QT_PACK_VERSION)
        return qt_fail(error, "has another layout, from another version of qtune");
    if (header.count > MAX_ENTRIES)
        return qt_fail(error, "is damaged");
    const size_t bytes = qt_pack_table_bytes(header.count);
    if ((off_t)bytes > file->status.st_size)
        return qt_fail(error, "is cut off");
    file->table = malloc(bytes);
    if (!file->table)
        return qt_fail(error, "cannot be read: %s", strerror(ENOMEM));
    if (pread(file->descriptor, file->table, bytes, 0) != (ssize_t)bytes ||
        file->table->header.count != header.count ||
        qt_pack_table_digest(file->table) != header.digest)
        return qt_fail(error, "is damaged");
    end_texts(file->table);
    return true;
}

bool qt_pack_file_open(struct qt_pack_file *file, const char *path, struct qt_error *error) {
    *file = (struct qt_pack_file){0};
    snprintf(file->path, sizeof file->path, "%s", path);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (read_table(file, error))
        return true;
    qt_pack_file_close(file);
    return false;
}

void qt_pack_file_close(struct qt_pack_file *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->table);
    file->descriptor = -1;
    file->table = NULL;
}

// An access list that lets another user write shows in the group's bits.
bool qt_pack_file_is_usable(const struct qt_pack_file *file, struct qt_error *error) {
    const struct stat *status = &file->status;
    const struct qt_pack_table *table = file->table;
    if ((status->st_uid && status->st_uid != geteuid()) || status->st_mode & (S_IWGRP | S_IWOTH))
        return qt_fail(error, "is not trusted, since another user can write it");
    if ((uint64_t)status->st_size != table->header.file_bytes)
        return qt_fail(error, (uint64_t)status->st_size < table->header.file_bytes ? "is cut off"
                                                                                   : "is damaged");
    for (const struct qt_pack_entry *at = table->entries; at < table->entries + table->header.count;
         at++) {
        struct qt_shape shape;
        enum qt_hold hold;
        if (!qt_read_pack_entry(at, &shape, &hold) || at->layout != qt_layout_digest(&shape, hold))
            return qt_fail(error, "has another layout, from another version of qtune");
    }
    return true;
}

static int by_name(const void *name, const void *entry) {
    return strcmp(name, ((const struct qt_pack_entry *)entry)->name);
}

const struct qt_pack_entry *qt_pack_entry_named(const struct qt_pack_file *file, const char *name) {
    return bsearch(name, file->table->entries, file->table->header.count,
                   sizeof *file->table->entries, by_name);
}
