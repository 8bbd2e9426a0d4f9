#include "tuner/measure/probes.h"

#include "dispatch/packs/pages.h"
#include "kernels/layout.h"
#include "tuner/cli/output.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// A thread's work between two barriers. The odd lines keep streams out of each other's cache sets.
enum { READ_STRETCH = (2 << 20) + 8 * 17 * QT_LINE };
enum { PREFETCH_BYTES = 8192 };

struct peak {
    const struct qt_subject *subject;
    atomic_int_least64_t multiply_adds;
};

static void multiply(void *context, int ith, int nth) {
    (void)ith, (void)nth;
    struct peak *peak = context;
    peak->multiply_adds += peak->subject->peak->loop(peak->subject->allowed);
}

void qt_probe_peak(struct qt_pool *pool, const struct qt_request *request, struct qt_reply *reply) {
    const int repeats = QT_MAX(request->repeats, 1);
    struct peak peak = {.subject = &request->subject};
    reply->lap = qt_pool_run(pool, multiply, &peak, repeats);
    reply->work = 2.0 * (double)peak.multiply_adds / repeats;
}

struct qt_label qt_peak_limit(const struct qt_peak *peak) {
    struct qt_label name;
    snprintf(name.text, sizeof name.text, "%s_ops_per_second", peak->name);
    return name;
}

struct qt_read_cursor {
    size_t at;
    uint64_t sum; // so that the reads are not optimized away
};

struct reading {
    struct qt_read_buffer *buffer;
    int streams;
    bool prefetch;
};

// Pages that were never written would all be one page of zeros.
static void touch(void *context, int ith, int nth) {
    (void)nth;
    const struct qt_read_buffer *buffer = context;
    memset(buffer->bytes + ith * buffer->share, 1, buffer->share);
}

// One word brings in its whole line, and fewer loads let more misses be under way.
static void read_stretch(void *context, int ith, int nth) {
    (void)nth;
    const struct reading *reading = context;
    const struct qt_read_buffer *buffer = reading->buffer;
    struct qt_read_cursor *cursor = &buffer->cursors[ith];
    const uint64_t *words = (const uint64_t *)(buffer->bytes + ith * buffer->share + cursor->at);
    const size_t all = READ_STRETCH / sizeof *words, stream = all / reading->streams;
    uint64_t sum = 0;
    for (size_t line = 0; line < stream; line += QT_LINE / sizeof *words)
        for (size_t at = line; at < all; at += stream) {
            if (reading->prefetch)
                __builtin_prefetch((const void *)((uintptr_t)&words[at] + PREFETCH_BYTES));
            sum += words[at];
        }
    cursor->sum += sum;
    cursor->at = (cursor->at + READ_STRETCH) % buffer->share;
}

static void release(struct qt_read_buffer *buffer) {
    qt_pages_free(buffer->bytes, buffer->share * buffer->threads);
    free(buffer->cursors);
    *buffer = (struct qt_read_buffer){0};
}

void qt_probe_read(struct qt_pool *pool, struct qt_read_buffer *buffer,
                   const struct qt_request *request, struct qt_reply *reply) {
    const int threads = request->trial.threads, repeats = QT_MAX(request->repeats, 1);
    const size_t stretches = request->trial.rotation_bytes / threads / READ_STRETCH;
    const size_t share = QT_MAX(stretches, 1) * READ_STRETCH;
    if (buffer->threads != threads || buffer->share != share) {
        release(buffer);
        *buffer = (struct qt_read_buffer){qt_need(qt_pages_new(share * threads)), share, threads,
                                          qt_need(calloc(threads, sizeof *buffer->cursors))};
        qt_pool_run(pool, touch, buffer, 1);
    }
    struct reading reading = {buffer, request->subject.streams, request->subject.prefetch};
    reply->lap = qt_pool_run(pool, read_stretch, &reading, repeats);
    reply->work = (double)READ_STRETCH * threads;
}
