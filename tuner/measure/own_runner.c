// Runs a variant as the dispatcher would.
#include "dispatch/numa/numa.h"
#include "dispatch/packs/pages.h"
#include "tuner/cli/output.h"
#include "tuner/measure/operands.h"
#include "tuner/measure/probes.h"
#include "variants/threads/team.h"

#include <stdlib.h>
#include <string.h>

// Copies of the stored operand in one hold. Packs lie in huge pages; what the host owns does not.
struct copies {
    enum qt_hold hold;
    uint8_t *bytes;
    size_t stride;
    int count, next;
};

static struct {
    struct qt_pool *threads;
    struct qt_workspace *workspace;
    struct qt_trial_operands last;
    struct copies copies[QT_HOLD_COUNT];
    struct qt_read_buffer read_buffer;
} runner;

static void release(struct copies *copies) {
    if (copies->hold == QT_HOLD_NATIVE)
        free(copies->bytes);
    else
        qt_pages_free(copies->bytes, copies->count * copies->stride);
    *copies = (struct copies){0};
}

static int seat_of(int ith, int nth) {
    return qt_take_seat(runner.workspace, qt_current_node, ith, nth);
}

static void bind_copies(void *context, int ith, int nth) {
    const struct copies *copies = context;
    if (seat_of(ith, nth) == 0 && copies->hold != QT_HOLD_NATIVE)
        qt_bind_pack(runner.workspace, nth, copies->bytes, copies->stride, copies->count);
}

static void fill_first_copy(void *context, int ith, int nth) {
    const struct copies *copies = context;
    const struct qt_operands *operands = &runner.last.operands;
    const struct qt_shape *shape = &operands->shape;
    if (copies->hold != QT_HOLD_NATIVE)
        shape->operation->pack(shape, copies->hold, operands->stored, copies->bytes,
                               seat_of(ith, nth), nth);
    else if (ith == 0)
        memcpy(copies->bytes, operands->stored,
               shape->operation->stored_bytes(shape, QT_HOLD_NATIVE));
}

// Each thread writes about the part that it will read, so that pages land as a pack's do.
static void fill_other_copies(void *context, int ith, int nth) {
    const struct copies *copies = context;
    const int seat = seat_of(ith, nth);
    const size_t start = copies->stride * seat / nth, end = copies->stride * (seat + 1) / nth;
    for (int i = 1; i < copies->count; i++)
        memcpy(copies->bytes + i * copies->stride + start, copies->bytes + start, end - start);
}

static struct copies *copies_in(enum qt_hold hold) {
    struct copies *copies = &runner.copies[hold];
    if (copies->bytes)
        return copies;
    const struct qt_shape *shape = &runner.last.trial.shape;
    copies->hold = hold;
    copies->stride = QT_DIV_UP(shape->operation->stored_bytes(shape, hold), 64) * 64;
    copies->count = qt_copy_count(&runner.last.trial, copies->stride);
    const size_t total = copies->count * copies->stride;
    copies->bytes =
        qt_need(hold == QT_HOLD_NATIVE ? aligned_alloc(64, total) : qt_pages_new(total));
    qt_pool_run(runner.threads, bind_copies, copies, 1);
    qt_pool_run(runner.threads, fill_first_copy, copies, 1);
    qt_pool_run(runner.threads, fill_other_copies, copies, 1);
    copies->next = 1 % copies->count; // the first has just been read
    return copies;
}

// Runs of one variant back to back, each on the next copy.
struct series {
    const struct qt_candidate *variant;
    const struct copies *copies;
    struct {
        _Alignas(QT_CACHE_LINE) int count;
    } done[]; // by each thread
};

static void run_next(void *context, int ith, int nth) {
    struct series *series = context;
    const struct copies *copies = series->copies;
    struct qt_operands operands = runner.last.operands;
    operands.stored =
        copies->bytes + (copies->next + series->done[ith].count++) % copies->count * copies->stride;
    operands.shape.operation->run(series->variant, &operands, runner.workspace, seat_of(ith, nth),
                                  nth);
}

static struct qt_lap time_series(const struct qt_candidate *variant, int threads, int repeats) {
    struct copies *copies = copies_in(variant->hold);
    struct series *series = qt_need(
        aligned_alloc(_Alignof(struct series), sizeof *series + threads * sizeof *series->done));
    *series = (struct series){variant, copies};
    memset(series->done, 0, threads * sizeof *series->done);
    const struct qt_lap lap = qt_pool_run(runner.threads, run_next, series, repeats);
    copies->next = (copies->next + repeats) % copies->count;
    free(series);
    return lap;
}

static void run_variant(const struct qt_request *request, struct qt_reply *reply) {
    const struct qt_trial *trial = &request->trial;
    const struct qt_candidate *variant = request->subject.candidate;
    if (!qt_operands_serve(&runner.last, trial))
        for (int hold = 0; hold < QT_HOLD_COUNT; hold++)
            release(&runner.copies[hold]);
    if (!qt_operands_prepare(&runner.last, trial, reply))
        return;
    runner.last.operands.precise = variant->precise;
    runner.last.operands.parameters = &request->subject.parameters;
    if (!runner.workspace)
        runner.workspace = qt_need(qt_workspace_new());
    if (!trial->shape.operation->reserve(variant, &trial->shape, trial->n, runner.workspace,
                                         trial->threads)) {
        qt_reply_problem(reply, QT_VERDICT_ERROR, "out of memory");
        return;
    }
    if (!request->repeats)
        qt_spoil_output(&runner.last.operands);
    reply->lap = time_series(variant, trial->threads, QT_MAX(request->repeats, 1));
    if (!request->repeats)
        qt_check_exactly(&runner.last, reply);
}

void qt_answer_own(const struct qt_request *request, struct qt_reply *reply) {
    qt_pool_resize(&runner.threads, request->trial.threads);
    if (request->subject.kind == QT_KIND_PEAK)
        qt_probe_peak(runner.threads, request, reply);
    else if (request->subject.kind == QT_KIND_READ)
        qt_probe_read(runner.threads, &runner.read_buffer, request, reply);
    else
        run_variant(request, reply);
}
