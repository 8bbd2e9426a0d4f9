#include "tuner/measure/probes.h"

#include "dispatch/pages.h"
#include "tuner/cli/output.h"
#include "variants/matmul/peak.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// A thread's work between two barriers. The odd lines keep streams out of each other's cache sets.
enum { READ_STRETCH = (2 << 20) + 8 * 17 * QT_LINE };
enum { PREFETCH_BYTES = 8192 };

struct peak {
    uint32_t allowed;
    atomic_int_least64_t multiply_adds;
};

static void multiply(void *context, int ith, int nth) {
    (void)ith, (void)nth;
    struct peak *peak = context;
    peak->multiply_adds += qt_matmul_peak_loop(peak->allowed);
}

void qt_probe_peak(struct qt_crew *crew, const struct qt_request *request, struct qt_reply *reply) {
    const int repeats = QT_MAX(request->repeats, 1);
    struct peak peak = {.allowed = request->candidate.allowed};
    reply->lap = qt_crew_run(crew, multiply, &peak, repeats);
    reply->work = 2.0 * (double)peak.multiply_adds / repeats;
}

struct qt_read_cursor {
    size_t at;
    uint64_t sum; // so that the reads are not optimized away
};

struct reading {
    struct qt_read_pool *pool;
    int streams;
    bool prefetch;
};

// Pages that were never written would all be one page of zeros.
static void touch(void *context, int ith, int nth) {
    (void)nth;
    const struct qt_read_pool *pool = context;
    memset(pool->bytes + ith * pool->share, 1, pool->share);
}

// One word brings in its whole line, and fewer loads let more misses be under way.
static void read_stretch(void *context, int ith, int nth) {
    (void)nth;
    const struct reading *reading = context;
    const struct qt_read_pool *pool = reading->pool;
    struct qt_read_cursor *cursor = &pool->cursors[ith];
    const uint64_t *words = (const uint64_t *)(pool->bytes + ith * pool->share + cursor->at);
    const size_t all = READ_STRETCH / sizeof *words, stream = all / reading->streams;
    uint64_t sum = 0;
    for (size_t line = 0; line < stream; line += QT_LINE / sizeof *words)
        for (size_t at = line; at < all; at += stream) {
            if (reading->prefetch)
                __builtin_prefetch((const void *)((uintptr_t)&words[at] + PREFETCH_BYTES));
            sum += words[at];
        }
    cursor->sum += sum;
    cursor->at = (cursor->at + READ_STRETCH) % pool->share;
}

void qt_read_pool_release(struct qt_read_pool *pool) {
    qt_pages_free(pool->bytes, pool->share * pool->threads);
    free(pool->cursors);
    *pool = (struct qt_read_pool){0};
}

void qt_probe_read(struct qt_crew *crew, struct qt_read_pool *pool,
                   const struct qt_request *request, struct qt_reply *reply) {
    const int threads = request->trial.threads, repeats = QT_MAX(request->repeats, 1);
    const size_t stretches = request->trial.subject.rotation_bytes / threads / READ_STRETCH;
    const size_t share = QT_MAX(stretches, 1) * READ_STRETCH;
    if (pool->threads != threads || pool->share != share) {
        qt_read_pool_release(pool);
        *pool = (struct qt_read_pool){qt_need(qt_pages_new(share * threads)), share, threads,
                                      qt_need(calloc(threads, sizeof *pool->cursors))};
        qt_crew_run(crew, touch, pool, 1);
    }
    struct reading reading = {pool, request->candidate.streams, request->candidate.prefetch};
    reply->lap = qt_crew_run(crew, read_stretch, &reading, repeats);
    reply->work = (double)READ_STRETCH * threads;
}
