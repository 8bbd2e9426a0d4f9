#include "tests/kernels/guarded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/compiler.h"
#include "tests/support/unit.h"
#include "variants/threads/team.h"

static size_t page_bytes(void) {
    return sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t bytes) {
    return QT_DIV_UP(bytes, page_bytes()) * page_bytes();
}

static uint8_t *page_of(void *memory) {
    return (uint8_t *)memory - (uintptr_t)memory % page_bytes();
}

void *guarded_new(size_t bytes, enum guard guard) {
    const size_t page = page_bytes(), usable = whole_pages(bytes);
    uint8_t *base = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(base != MAP_FAILED);
    if (usable) // qemu refuses a length of 0
        assert_int_equal(mprotect(base + page, usable, PROT_READ | PROT_WRITE), 0);
    return base + page + (guard == GUARD_AFTER ? usable - bytes : 0);
}

void guarded_make_read_only(void *memory, size_t bytes) {
    assert_int_equal(mprotect(page_of(memory), whole_pages(bytes), PROT_READ), 0);
}

void guarded_free(void *memory, size_t bytes) {
    const size_t page = page_bytes();
    assert_int_equal(munmap(page_of(memory) - page, whole_pages(bytes) + 2 * page), 0);
}

void guard_workspace(struct qt_workspace *w) {
    const size_t own_bytes = w->threads * w->own_bytes;
    w->own = memset(guarded_new(own_bytes, GUARD_AFTER), w->threads == 1 ? 0xff : 0x7b, own_bytes);
    w->shared = memset(guarded_new(w->shared_bytes, GUARD_AFTER), 0xff, w->shared_bytes);
}

void free_guarded_workspace(struct qt_workspace *w) {
    guarded_free(w->own, w->threads * w->own_bytes);
    guarded_free(w->shared, w->shared_bytes);
    qt_workspace_free(w);
}
