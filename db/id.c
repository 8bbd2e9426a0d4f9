#include "db/id.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

uint64_t qt_hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t qt_hash_text(uint64_t hash, const char *text) {
    return qt_hash_bytes(hash, text, strlen(text) + 1);
}

void qt_hash_id(uint64_t hash, char id[QT_ID_SIZE]) {
    snprintf(id, QT_ID_SIZE, "%016" PRIx64, hash);
}

void qt_text_id(const char *text, char id[QT_ID_SIZE]) {
    qt_hash_id(qt_hash_bytes(QT_EMPTY_HASH, text, strlen(text)), id);
}
