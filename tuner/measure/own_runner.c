// Runs a variant as the dispatcher would.
#include "tuner/measure/runner.h"

#include "dispatch/pages.h"
#include "tuner/cli/output.h"
#include "tuner/measure/operands.h"
#include "tuner/measure/probes.h"
#include "variants/threads/workspace.h"

#include <stdlib.h>
#include <string.h>

// Copies of the subject in one layout. Packs lie in huge pages; a model's own blocks do not.
struct pool {
    enum qt_layout layout;
    uint8_t *bytes;
    size_t matrix_bytes, copy_bytes;
    int copies, next;
};

static struct runner {
    struct qt_crew *crew;
    struct qt_workspace *workspace;
    struct qt_operands operands;
    struct pool pools[QT_LAYOUT_COUNT];
    struct qt_read_pool read_pool;
} runner;

static void release(struct pool *pool) {
    if (pool->layout == QT_NATIVE)
        free(pool->bytes);
    else
        qt_pages_free(pool->bytes, pool->copies * pool->copy_bytes);
    *pool = (struct pool){0};
}

static void fill_first_copy(void *context, int ith, int nth) {
    const struct pool *pool = context;
    const struct qt_operands *operands = &runner.operands;
    const int64_t rows = operands->subject.rows;
    const size_t row_bytes = qt_row_bytes(operands->format, operands->k);
    for (int i = 0; i < operands->subject.matrices; i++) {
        const uint8_t *blocks = operands->weights + i * rows * row_bytes;
        uint8_t *out = pool->bytes + i * pool->matrix_bytes;
        if (pool->layout != QT_NATIVE)
            qt_pack(operands->format, pool->layout, blocks, row_bytes, rows, operands->k, out, ith,
                    nth);
        else if (ith == 0)
            memcpy(out, blocks, rows * row_bytes);
    }
}

// Each thread writes about the part that it will read, so that pages land as a pack's do.
static void fill_other_copies(void *context, int ith, int nth) {
    const struct pool *pool = context;
    const size_t start = pool->copy_bytes * ith / nth, end = pool->copy_bytes * (ith + 1) / nth;
    for (int i = 1; i < pool->copies; i++)
        memcpy(pool->bytes + i * pool->copy_bytes + start, pool->bytes + start, end - start);
}

static struct pool *pool_for(enum qt_layout layout) {
    struct pool *pool = &runner.pools[layout];
    if (pool->bytes)
        return pool;
    const struct qt_operands *operands = &runner.operands;
    const size_t bytes =
        qt_matrix_bytes(operands->format, layout, operands->subject.rows, operands->k);
    pool->layout = layout;
    pool->matrix_bytes = QT_DIV_UP(bytes, QT_LINE) * QT_LINE;
    pool->copy_bytes = pool->matrix_bytes * operands->subject.matrices;
    pool->copies = qt_copy_count(&operands->subject, pool->copy_bytes);
    const size_t total = pool->copies * pool->copy_bytes;
    pool->bytes =
        qt_need(layout == QT_NATIVE ? aligned_alloc(QT_LINE, total) : qt_pages_new(total));
    qt_crew_run(runner.crew, fill_first_copy, pool, 1);
    qt_crew_run(runner.crew, fill_other_copies, pool, 1);
    return pool;
}

struct series {
    const struct qt_matmul_variant *variant;
    struct qt_matmul_problem problems[QT_MAX_REPEATS];
    struct qt_product products[QT_MAX_REPEATS][QT_MAX_MATRICES];
    struct {
        _Alignas(2 * QT_LINE) int count;
    } done[]; // by each thread
};

static void run_next(void *context, int ith, int nth) {
    struct series *series = context;
    qt_matmul_run(series->variant, &series->problems[series->done[ith].count++], runner.workspace, ith,
           nth);
}

static struct qt_lap time_series(const struct qt_matmul_variant *variant, int threads, int repeats) {
    const struct qt_operands *operands = &runner.operands;
    const struct qt_subject *subject = &operands->subject;
    struct pool *pool = pool_for(variant->layout);
    struct series *series = qt_need(
        aligned_alloc(_Alignof(struct series), sizeof *series + threads * sizeof *series->done));
    series->variant = variant;
    memset(series->done, 0, threads * sizeof *series->done);
    for (int r = 0; r < repeats; r++) {
        const uint8_t *copy = pool->bytes + pool->next * pool->copy_bytes;
        pool->next = (pool->next + 1) % pool->copies;
        for (int i = 0; i < subject->matrices; i++)
            series->products[r][i] = (struct qt_product){.weights = copy + i * pool->matrix_bytes,
                                                         .n = operands->n,
                                                         .x = operands->x,
                                                         .y = operands->y + i * subject->rows,
                                                         .x_stride = operands->k,
                                                         .y_stride = operands->all_rows};
        series->problems[r] =
            (struct qt_matmul_problem){.format = operands->format,
                                .m = subject->rows,
                                .k = operands->k,
                                .row_stride = qt_row_bytes(operands->format, operands->k),
                                .products = series->products[r],
                                .product_count = subject->matrices};
    }
    const struct qt_lap lap = qt_crew_run(runner.crew, run_next, series, repeats);
    free(series);
    return lap;
}

static void run_variant(const struct qt_request *request, struct qt_reply *reply) {
    const struct qt_trial *trial = &request->trial;
    const struct qt_matmul_variant *variant = request->candidate.variant;
    struct qt_operands *operands = &runner.operands;
    if (!qt_operands_hold(operands, &trial->subject))
        for (int layout = 0; layout < QT_LAYOUT_COUNT; layout++)
            release(&runner.pools[layout]);
    if (!qt_operands_prepare(operands, trial, reply))
        return;
    if (!runner.workspace)
        runner.workspace = qt_need(qt_workspace_new());
    if (!qt_workspace_reserve(runner.workspace, variant, operands->format, operands->k,
                              trial->threads)) {
        qt_reply_problem(reply, QT_VERDICT_ERROR, "out of memory");
        return;
    }
    if (request->repeats) {
        reply->lap = time_series(variant, trial->threads, request->repeats);
        return;
    }
    qt_operands_spoil(operands);
    reply->lap = time_series(variant, trial->threads, 1);
    qt_check_exactly(operands, trial->exhaustive, reply);
}

void qt_answer_own(const struct qt_request *request, struct qt_reply *reply) {
    qt_crew_resize(&runner.crew, request->trial.threads);
    if (request->candidate.kind == QT_KIND_PEAK)
        qt_probe_peak(runner.crew, request, reply);
    else if (request->candidate.kind == QT_KIND_READ)
        qt_probe_read(runner.crew, &runner.read_pool, request, reply);
    else
        run_variant(request, reply);
}
