#include "dispatch/packs/pages.h"

#include "kernels/compiler.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// With 4 KiB pages on x86 and Arm, and with POWER's radix tables.
enum { HUGE_PAGE = 2 << 20 };

size_t qt_whole_pages(size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return QT_DIV_UP(QT_MAX(bytes, 1), page) * page;
}

// The start is aligned to a huge page and the end is not: a rounded tail would waste a megabyte.
void *qt_pages_new(size_t bytes) {
    if (bytes > SIZE_MAX / 2)
        return NULL;
    const size_t size = qt_whole_pages(bytes), slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *mapping =
        mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    if (!slack)
        return mapping;
    const size_t head = -(uintptr_t)mapping % HUGE_PAGE;
    if (head)
        munmap(mapping, head);
    munmap(mapping + head + size, slack - head);
    madvise(mapping + head, size, MADV_HUGEPAGE);
    return mapping + head;
}

void qt_pages_free(void *pages, size_t bytes) {
    if (pages)
        munmap(pages, qt_whole_pages(bytes));
}

// `field` is the number in /proc/self/statm that counts the pages in use.
static int64_t left_under(int resource, int field) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_cur > INT64_MAX)
        return INT64_MAX;
    int64_t used = 0;
    FILE *file = fopen("/proc/self/statm", "re");
    for (int i = 0; file && i <= field; i++)
        if (fscanf(file, "%" SCNd64, &used) != 1)
            used = 0;
    if (file)
        fclose(file);
    return QT_MAX((int64_t)limit.rlim_cur - used * sysconf(_SC_PAGESIZE), 0);
}

int64_t qt_addresses_allowed(void) {
    return left_under(RLIMIT_AS, 0);
}

int64_t qt_pages_allowed(void) {
    const int64_t in_all = qt_addresses_allowed(), as_data = left_under(RLIMIT_DATA, 5);
    return QT_MIN(in_all, as_data);
}
