#include "dispatch/pages.h"

#include "kernels/compiler.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

// With 4 KiB pages on x86 and Arm, and with POWER's radix tables.
enum { HUGE_PAGE = 2 << 20 };

static size_t whole_pages(size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return QT_DIV_UP(QT_MAX(bytes, 1), page) * page;
}

// The start is aligned to a huge page and the end is not: a rounded tail would add a megabyte to
// the average tensor.
void *qt_pages_new(size_t bytes) {
    if (bytes > SIZE_MAX / 2)
        return NULL;
    const size_t size = whole_pages(bytes), slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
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
        munmap(pages, whole_pages(bytes));
}
