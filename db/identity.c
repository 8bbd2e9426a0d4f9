#include "db/identity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

// 64-bit FNV-1a.
#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)

static uint64_t add_bytes(uint64_t hash, const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

void qt_text_id(const char *text, char id[QT_ID_SIZE]) {
    snprintf(id, QT_ID_SIZE, "%016" PRIx64, add_bytes(EMPTY_HASH, text, strlen(text)));
}

bool qt_file_id(const char *path, char id[QT_ID_SIZE], struct qt_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return qt_fail(error, "%s: %s", path, strerror(errno));
    uint64_t hash = EMPTY_HASH;
    char chunk[16384];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file));)
        hash = add_bytes(hash, chunk, count);
    const bool ok = !ferror(file) || qt_fail(error, "%s: %s", path, strerror(errno));
    fclose(file);
    if (ok)
        snprintf(id, QT_ID_SIZE, "%016" PRIx64, hash);
    return ok;
}

bool qt_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
