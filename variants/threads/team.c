// How threads wait for each other and share out work.
#include "variants/threads/team.h"

#include <sched.h>

enum {
    SPINS = 1000,
    // Looking at every share would cost a large team more than the last piece does.
    MAX_VICTIMS = 8,
};

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#else
    __asm__ volatile("or 1,1,1\n\tor 2,2,2"); // lower this SMT thread's priority, and restore it
#endif
}

void qt_barrier(struct qt_workspace *workspace, int nth) {
    if (nth == 1)
        return;
    const unsigned generation = atomic_load_explicit(&workspace->generation, memory_order_relaxed);
    if (atomic_fetch_add_explicit(&workspace->arrived, 1, memory_order_acq_rel) == nth - 1) {
        atomic_store_explicit(&workspace->arrived, 0, memory_order_relaxed);
        atomic_store_explicit(&workspace->generation, generation + 1, memory_order_release);
        return;
    }
    int spins = 0;
    while (atomic_load_explicit(&workspace->generation, memory_order_acquire) == generation) {
        if (spins < SPINS) {
            spins++;
            relax();
        } else {
            sched_yield();
        }
    }
}

int64_t qt_take_piece(struct qt_workspace *workspace, int64_t pieces, int ith, int nth,
                      int *victim) {
    for (; *victim < QT_MIN(nth, MAX_VICTIMS); ++*victim) {
        // Far strides reach the other kind of core in a team of big and little ones.
        const int owner = (ith + *victim * QT_MAX(nth / MAX_VICTIMS, 1)) % nth;
        const int64_t piece =
            pieces * owner / nth +
            atomic_fetch_add_explicit(&workspace->cursors[owner].taken, 1, memory_order_relaxed);
        if (piece < pieces * (owner + 1) / nth)
            return piece;
    }
    return -1;
}

void qt_reset_share(struct qt_workspace *workspace, int ith) {
    atomic_store_explicit(&workspace->cursors[ith].taken, 0, memory_order_relaxed);
}

void qt_leave(struct qt_workspace *workspace, int nth, const struct qt_leftover *leftover) {
    if (atomic_fetch_add_explicit(&workspace->finished, 1, memory_order_acq_rel) != nth - 1)
        return;
    atomic_store_explicit(&workspace->finished, 0, memory_order_relaxed);
    for (int ith = 0; ith < nth; ith++)
        qt_reset_share(workspace, ith);
    workspace->leftover = *leftover;
}
