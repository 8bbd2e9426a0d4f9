// How threads wait for each other and share out work.
#include "variants/threads/team.h"

#include <sched.h>
#include <string.h>

enum {
    SPINS = 1000,
    HEAD_START = 32, // spins, for which a thread without jobs leaves them to their owners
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

static void wait_a_moment(int *spins) {
    if (*spins < SPINS) {
        ++*spins;
        relax();
    } else {
        sched_yield();
    }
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
    while (atomic_load_explicit(&workspace->generation, memory_order_acquire) == generation)
        wait_a_moment(&spins);
}

static uint64_t advance_clock(struct qt_workspace *workspace, int ith, uint64_t ticks) {
    struct qt_member *member = &workspace->counters->members[ith];
    member->clock += ticks;
    return member->clock - ticks;
}

static void visit(struct qt_share *share, int owner) {
    share->visits++;
    share->owner = owner;
    share->first = share->pieces * owner / share->nth;
    share->end = share->pieces * (owner + 1) / share->nth;
}

struct qt_share qt_share_out(struct qt_workspace *workspace, int64_t pieces, int ith, int nth) {
    struct qt_share share = {.members = workspace->counters->members,
                             .clock = advance_clock(workspace, ith, pieces),
                             .pieces = pieces,
                             .ith = ith,
                             .nth = nth};
    int node = 0;
    while (qt_first_seat(workspace, node + 1, nth) <= ith)
        node++;
    share.node_first = qt_first_seat(workspace, node, nth);
    share.node_threads = qt_first_seat(workspace, node + 1, nth) - share.node_first;
    visit(&share, ith);
    return share;
}

// The steps are long, to reach the other kind of core in a team of big and little ones. They are
// also uneven, so that the team does not fall into groups that only help one another.
static bool visit_next(struct qt_share *share) {
    const int here = share->node_threads, elsewhere = share->nth - here;
    const int near = QT_MIN(here, QT_NEAR_SHARES), far = QT_MIN(elsewhere, QT_FAR_SHARES);
    const int rank = share->ith - share->node_first, turn = share->visits;
    if (turn >= near + far)
        return false;
    if (turn < near) {
        const int step = turn * here / near + turn % (here / near);
        visit(share, share->node_first + (rank + step) % here);
    } else {
        const int step = (rank + (turn - near) * elsewhere / far) % elsewhere;
        visit(share, (share->node_first + here + step) % share->nth);
    }
    return true;
}

int64_t qt_take_piece(struct qt_share *share) {
    // With at most a piece each there is nothing to take over, as the owner must come anyway.
    if (share->pieces <= share->nth)
        return share->first < share->end ? share->first++ : -1;
    do {
        _Atomic uint64_t *next = &share->members[share->owner].next;
        const uint64_t first = share->clock + share->first, end = share->clock + share->end;
        // An empty share is only read, so that its line need not leave its owner's cache.
        uint64_t seen = atomic_load_explicit(next, memory_order_relaxed);
        for (uint64_t piece; (piece = QT_MAX(seen, first)) < end;)
            if (atomic_compare_exchange_weak_explicit(next, &seen, piece + 1, memory_order_relaxed,
                                                      memory_order_relaxed))
                return (int64_t)(piece - share->clock);
    } while (visit_next(share));
    return -1;
}

void qt_do_together(struct qt_workspace *workspace, int jobs, qt_team_job_fn *function,
                    const void *context, int ith, int nth) {
    struct qt_counters *counters = workspace->counters;
    const uint64_t clock = advance_clock(workspace, ith, jobs);
    const int first = jobs * ith / nth, own = jobs * (ith + 1) / nth - first;
    for (int spins = 0; !own && spins < HEAD_START; spins++)
        relax();
    // Its own jobs come first. It takes those of others backwards, and so meets their owners last.
    int done = 0;
    for (int turn = 0; turn < QT_MIN(jobs, own + QT_NEAR_JOBS); turn++) {
        const int job = turn < own ? first + turn : (first + own + jobs - 1 - turn) % jobs;
        uint64_t state = atomic_load_explicit(&counters->jobs[job], memory_order_relaxed);
        if (state <= clock &&
            atomic_compare_exchange_strong_explicit(&counters->jobs[job], &state, clock + 1,
                                                    memory_order_relaxed, memory_order_relaxed)) {
            function(context, job, jobs);
            done++;
        }
    }
    uint64_t seen = atomic_load_explicit(&counters->jobs_done, memory_order_relaxed);
    while (done && !atomic_compare_exchange_weak_explicit(
                       &counters->jobs_done, &seen, QT_MAX(seen, clock) + done,
                       memory_order_release, memory_order_relaxed))
        continue;
    int spins = 0;
    while (jobs && atomic_load_explicit(&counters->jobs_done, memory_order_acquire) < clock + jobs)
        wait_a_moment(&spins);
}

bool qt_finish_part(struct qt_workspace *workspace, int tally, int parts) {
    atomic_int *count = &workspace->counters->tallies[tally];
    if (atomic_fetch_add_explicit(count, 1, memory_order_acq_rel) != parts - 1)
        return false;
    atomic_store_explicit(count, 0, memory_order_relaxed);
    return true;
}

bool qt_was_left(const struct qt_workspace *workspace, int ith,
                 const struct qt_leftover *leftover) {
    return leftover->tag &&
           !memcmp(&workspace->counters->members[ith].leftover, leftover, sizeof *leftover);
}

// The threads that sit this run out are kept up to date by those that take part.
void qt_leave(struct qt_workspace *workspace, int ith, int nth,
              const struct qt_leftover *leftover) {
    struct qt_member *members = workspace->counters->members;
    members[ith].leftover = *leftover;
    for (int absent = ith + nth; absent < workspace->threads; absent += nth) {
        members[absent].clock = members[ith].clock;
        members[absent].leftover.tag = 0;
    }
}
