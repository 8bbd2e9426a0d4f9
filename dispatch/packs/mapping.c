#include "dispatch/packs/mapping.h"

#include "dispatch/packs/loans.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// Locking a part of a mapping splits it, so the neighbours of the same kind count as one with it.
static struct qt_mapping find_mapping(uintptr_t address) {
    struct qt_mapping found = {0};
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return found;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
        uintptr_t begin, end, inode;
        char access[5];
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNuPTR, &begin, &end, access,
                   &inode) != 4 ||
            address >= end)
            continue;
        enum qt_mapping_kind kind = QT_MAPPING_OTHER;
        if (inode && access[1] != 'w')
            kind = access[3] == 's' ? QT_MAPPING_FILE_VIEW : QT_MAPPING_FILE_COPY;
        if (address >= begin)
            found = (struct qt_mapping){begin, end, kind};
        else if (begin == found.end && kind == found.kind)
            found.end = end;
        else
            break;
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

struct qt_page_range qt_pages_within(const void *data, size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), head = -(uintptr_t)data % page;
    if (bytes < head + page)
        return (struct qt_page_range){0};
    return (struct qt_page_range){(char *)data + head, (bytes - head) / page * page};
}

// On Linux this call does nothing but to refuse locked pages.
bool qt_is_locked(const void *data, size_t bytes) {
    const struct qt_page_range range = qt_pages_within(data, bytes);
    return range.bytes && msync(range.first, range.bytes, MS_ASYNC | MS_INVALIDATE) &&
           errno == EBUSY;
}

// Locked pages refuse all of this advice, as their owner wants.
void qt_give_back(enum qt_mapping_kind kind, const void *data, size_t bytes) {
    const struct qt_page_range range = qt_pages_within(data, bytes);
    if (!range.bytes)
        return;
    switch (kind) {
    case QT_MAPPING_OTHER:
        break;
    case QT_MAPPING_LOAN:
        qt_loan_lend(range.first, range.bytes);
        break;
    case QT_MAPPING_ERASABLE:
        if (!mprotect(range.first, range.bytes, PROT_NONE))
            madvise(range.first, range.bytes, MADV_DONTNEED);
        break;
    case QT_MAPPING_FILE_COPY:
        madvise(range.first, range.bytes, MADV_PAGEOUT);
        break;
    case QT_MAPPING_FILE_VIEW:
        // This only unmaps. The pages stay in the page cache as the first to be reclaimed, so a
        // restart need not read the disk, which it would after MADV_PAGEOUT.
        madvise(range.first, range.bytes, MADV_COLD);
        madvise(range.first, range.bytes, MADV_DONTNEED);
        break;
    }
}

void qt_unerase(const void *data, size_t bytes) {
    const struct qt_page_range range = qt_pages_within(data, bytes);
    if (range.bytes)
        mprotect(range.first, range.bytes, PROT_READ | PROT_WRITE);
}
