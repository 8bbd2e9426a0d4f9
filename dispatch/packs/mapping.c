#include "dispatch/packs/mapping.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct qt_mapping find_mapping(uintptr_t address) {
    struct qt_mapping found = {0};
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return found;
    char *line = NULL;
    size_t capacity = 0;
    while (!found.end && getline(&line, &capacity, maps) > 0) {
        uintptr_t begin, end, inode;
        char access[5];
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNuPTR, &begin, &end, access,
                   &inode) != 4 ||
            address < begin || address >= end)
            continue;
        found = (struct qt_mapping){begin, end, QT_MAPPING_OTHER};
        if (inode && access[1] != 'w')
            found.kind = access[3] == 's' ? QT_MAPPING_FILE_VIEW : QT_MAPPING_FILE_COPY;
    }
    free(line);
    fclose(maps);
    return found;
}

enum qt_mapping_kind qt_mapping_of(struct qt_mapping *last, const void *data, size_t bytes) {
    const uintptr_t begin = (uintptr_t)data;
    if (begin < last->begin || begin >= last->end)
        *last = find_mapping(begin);
    return begin + bytes <= last->end ? last->kind : QT_MAPPING_OTHER;
}

// Locked pages refuse all of this advice, as their owner wants.
void qt_give_back(enum qt_mapping_kind kind, const void *data, size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), head = -(uintptr_t)data % page;
    if (kind == QT_MAPPING_OTHER || bytes < head + page)
        return;
    void *first = (char *)data + head;
    const size_t length = (bytes - head) / page * page;
    if (kind == QT_MAPPING_FILE_COPY) {
        madvise(first, length, MADV_PAGEOUT);
        return;
    }
    // On a shared mapping this only unmaps. The pages stay in the page cache as the first to be
    // reclaimed, so a restart need not read the disk, which it would after MADV_PAGEOUT.
    madvise(first, length, MADV_COLD);
    madvise(first, length, MADV_DONTNEED);
}
