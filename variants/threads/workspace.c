// The size and the life of scratch memory.
#include "variants/threads/workspace.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "variants/threads/team.h"

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

static size_t round_up(size_t bytes, size_t unit) {
    return QT_DIV_UP(bytes, unit) * unit;
}

struct qt_workspace *qt_workspace_new(void) {
    struct qt_workspace *workspace = aligned_alloc(QT_CACHE_LINE, sizeof *workspace);
    if (workspace)
        memset(workspace, 0, sizeof *workspace);
    return workspace;
}

void qt_workspace_free(struct qt_workspace *workspace) {
    if (workspace)
        free(workspace->counters);
    free(workspace);
}

static size_t counter_bytes(int threads) {
    return round_up(sizeof(struct qt_counters) + threads * sizeof(struct qt_member), PAGE);
}

bool qt_workspace_reserve(struct qt_workspace *workspace, size_t own_bytes, size_t shared_bytes,
                          int threads) {
    const size_t own = QT_MAX(workspace->own_bytes, round_up(own_bytes, PAGE));
    const size_t shared = QT_MAX(workspace->shared_bytes, shared_bytes);
    threads = QT_MAX(workspace->threads, threads);
    if (own == workspace->own_bytes && shared == workspace->shared_bytes &&
        threads == workspace->threads)
        return true;

    // Drivers stream all of their scratch many times over, so huge pages spare the TLB.
    const size_t bytes = counter_bytes(threads) + threads * own + shared;
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : PAGE, bytes) != 0)
        return false;
    if (bytes >= HUGE_PAGE)
        (void)madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    memset(memory, 0, counter_bytes(threads));
    free(workspace->counters);
    workspace->counters = memory;
    workspace->own = (uint8_t *)memory + counter_bytes(threads);
    workspace->shared = workspace->own + threads * own;
    workspace->own_bytes = own;
    workspace->shared_bytes = shared;
    workspace->threads = threads;
    qt_unseat(workspace);
    return true;
}
