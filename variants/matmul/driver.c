// Has a problem's columns quantized, and multiplies the pieces that fall to this thread.
//
// An output's bits depend only on the kernel and its depth, never on which thread computes it or
// how rows and columns were cut.
#include "variants/matmul/driver.h"

#include "variants/matmul/columns.h"
#include "variants/matmul/parameters.h"

// What the scratch holds after a run that has quantized all of its columns at once.
static struct qt_leftover leftover_of(const struct qt_pass *pass) {
    const struct qt_kernel *kernel = pass->kernel;
    return (struct qt_leftover){.tag = pass->problem->activation_tag,
                                .form = {(uintptr_t)kernel->quantize, pass->problem->k,
                                         kernel->activation_key, kernel->columns,
                                         pass->schedule.nth, pass->schedule.supply}};
}

static void multiply(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                     const uint8_t *activations) {
    struct qt_matmul_relay *relay = pass->problem->relay;
    if (relay)
        relay->multiply(relay, pass, piece, activations);
    else
        qt_multiply_piece(pass, piece, activations);
}

static void multiply_round(const struct qt_pass *pass, const struct qt_round *round) {
    struct qt_cursor cursor;
    qt_start_cursor(&pass->schedule, round, pass->ith, &cursor);
    for (struct qt_matmul_piece piece; qt_next_piece(&cursor, &piece);)
        multiply(pass, &piece,
                 pass->schedule.supply == QT_BY_EACH
                     ? pass->own
                     : pass->shared + piece.block.tile * pass->scratch.tile_bytes);
}

// These three return whether the scratch now holds all columns. `is_left` says that it did before.
static bool run_by_each(const struct qt_pass *pass, const struct qt_round *round, bool is_left) {
    if (!is_left)
        qt_quantize_own(pass, &round->first);
    multiply_round(pass, round);
    return true;
}

static bool run_by_team(const struct qt_pass *pass, struct qt_round *round, bool is_left) {
    const bool is_one_round = round->is_last;
    if (!is_left)
        qt_quantize_round(pass, round);
    multiply_round(pass, round);
    while (!round->is_last) {
        qt_next_round(&pass->schedule, round);
        qt_barrier(pass->schedule.workspace, pass->schedule.nth);
        qt_quantize_round(pass, round);
        multiply_round(pass, round);
    }
    return is_one_round;
}

// Where experts share tokens, each token is quantized once, and its bytes are copied from there.
static bool gathers(const struct qt_pass *pass, const struct qt_round *round) {
    const int64_t tiles = QT_DIV_UP(pass->problem->sources.count, pass->kernel->columns);
    return tiles && tiles < round->tiles && tiles <= pass->scratch.source_tiles;
}

static bool run_by_block(const struct qt_pass *pass, const struct qt_round *round, bool is_left) {
    const bool gathering = gathers(pass, round);
    if (gathering && !is_left)
        qt_quantize_sources(pass);
    struct qt_cursor cursor;
    qt_start_cursor(&pass->schedule, round, pass->ith, &cursor);
    int64_t ready = -1; // the first tile of the block that is in this thread's scratch
    for (struct qt_matmul_piece piece; qt_next_piece(&cursor, &piece); ready = piece.block.tile) {
        if (piece.block.tile != ready)
            (gathering ? qt_gather_own : qt_quantize_own)(pass, &piece.block);
        multiply(pass, &piece, pass->own);
    }
    return gathering;
}

struct qt_pass qt_pass_of(const struct qt_matmul_variant *variant,
                          const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                          int ith, int nth) {
    struct qt_pass pass = {
        .variant = variant,
        .kernel = &variant->kernels[problem->format],
        .problem = problem,
        .scratch = qt_matmul_scratch_of(variant, problem->format, problem->k),
        .tile_bytes = qt_matrix_bytes(problem->format, variant->layout, QT_TILE_ROWS, problem->k),
        .superblock_bytes =
            qt_matrix_bytes(problem->format, variant->layout, QT_TILE_ROWS, QT_SUPERBLOCK),
        .schedule = {.parts = 1},
        .ith = ith,
        .own = workspace->own + ith * workspace->own_bytes,
        .shared = workspace->shared + (problem->relay ? problem->relay->shared_offset : 0)};
    pass.job.format = &qt_formats[problem->format];
    pass.job.sums = (float *)(pass.own + pass.scratch.sums);
    pass.job.stream_ahead =
        qt_matmul_parameter(problem, QT_PREFETCH_BYTES, nth) / QT_MAX(variant->streams, 1);
    return pass;
}

void qt_matmul_drive(const struct qt_matmul_variant *variant,
                     const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                     int ith, int nth) {
    struct qt_pass pass = qt_pass_of(variant, problem, workspace, ith, nth);
    struct qt_leftover leftover = {0};
    if (qt_matmul_schedule_of(variant, problem, &pass.scratch, workspace, nth, &pass.schedule)) {
        struct qt_round round = {0};
        qt_next_round(&pass.schedule, &round);
        leftover = leftover_of(&pass);
        const bool is_left = problem->is_quantized || qt_was_left(workspace, ith, &leftover);
        const enum qt_supply supply = pass.schedule.supply;
        if (!(supply == QT_BY_EACH   ? run_by_each(&pass, &round, is_left)
              : supply == QT_BY_TEAM ? run_by_team(&pass, &round, is_left)
                                     : run_by_block(&pass, &round, is_left)))
            leftover.tag = 0;
    }
    qt_leave(workspace, ith, nth, &leftover);
}
