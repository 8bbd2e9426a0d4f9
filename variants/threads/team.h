// The inside of a workspace, and how a driver's threads share out their work through it.
//
// Nothing here has a thread touch more than a fixed number of other threads' counters, and nothing
// is reset between runs. Instead every thread keeps a clock, which all advance alike. A counter
// that is behind the clock was last used by an earlier run, and so counts as zero.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "kernels/compiler.h"
#include "variants/threads/seating.h"
#include "variants/threads/workspace.h"

enum {
    QT_CACHE_LINE = 128, // the largest of the three architectures
    QT_MAX_JOBS = 256,
    QT_TALLIES = 1024,
    // A thread that has run out of work looks at so many shares of its own node, its own included,
    // and then at so many of other nodes.
    QT_NEAR_SHARES = 8,
    QT_FAR_SHARES = 2,
    QT_NEAR_JOBS = 56, // that it looks at beside its own: those of seven threads, or more
};

// What a run has left in the scratch for the next, such as quantized activations. The driver
// chooses the numbers. All zeros means that the scratch holds nothing of use.
struct qt_leftover {
    uint64_t tag;
    uint64_t form[6];
};

// One for each thread.
struct qt_member {
    _Alignas(QT_CACHE_LINE) _Atomic uint64_t next; // the clock plus its share's first free piece
    _Alignas(QT_CACHE_LINE) uint64_t clock;
    struct qt_leftover leftover;
    int node, seat; // of the thread that the host gives this number
};

// What all threads count on together.
struct qt_counters {
    _Atomic uint64_t jobs[QT_MAX_JOBS];                 // past the clock once a job has begun
    _Alignas(QT_CACHE_LINE) _Atomic uint64_t jobs_done; // the clock plus their number
    _Alignas(QT_CACHE_LINE) atomic_int tallies[QT_TALLIES];
    struct qt_member members[];
};

struct qt_workspace {
    _Alignas(QT_CACHE_LINE) atomic_int arrived;
    _Alignas(QT_CACHE_LINE) atomic_uint generation;

    _Alignas(QT_CACHE_LINE) int threads;
    size_t own_bytes, shared_bytes;
    struct qt_counters *counters; // the start of the one allocation
    uint8_t *own, *shared; // page-aligned; thread i has own_bytes from own + i * own_bytes on
    struct qt_seating seating;
};

// One thread's view of `pieces` pieces of work, of which each thread has an even share.
struct qt_share {
    struct qt_member *members;
    uint64_t clock;
    int64_t pieces;
    int ith, nth;
    int node_first, node_threads;
    int visits;         // to shares, so far
    int owner;          // of the share that it is taking from
    int64_t first, end; // of that share
};

// Every thread calls this with the same count. A barrier must lie between two calls of one run.
struct qt_share qt_share_out(struct qt_workspace *workspace, int64_t pieces, int ith, int nth);

// Takes a piece: from the thread's own share, in order, then from shares of its own node, and then
// from others. Returns -1 when it finds none. The thread must go on until then.
int64_t qt_take_piece(struct qt_share *share);

// Every thread calls this, and it returns once each of up to QT_MAX_JOBS jobs has been done by one
// of them. Unlike a barrier, it does not wait for a late thread, whose neighbours do its jobs.
typedef void qt_team_job_fn(const void *context, int job, int jobs);
void qt_do_together(struct qt_workspace *workspace, int jobs, qt_team_job_fn *function,
                    const void *context, int ith, int nth);

// Counts one of `parts` parts as done, on one of QT_TALLIES tallies. It is true for the last part,
// whose thread then sees what the others wrote. The tally is then free again.
bool qt_finish_part(struct qt_workspace *workspace, int tally, int parts);

// Whether the last run left this, with a tag other than 0.
bool qt_was_left(const struct qt_workspace *workspace, int ith, const struct qt_leftover *leftover);

// Every thread ends its run with this, and with the same leftover.
void qt_leave(struct qt_workspace *workspace, int ith, int nth, const struct qt_leftover *leftover);
