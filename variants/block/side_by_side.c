// Products of the same columns, as Q, K and V are. The driver shares out one tall matrix, in which
// each starts on a new tile, so no thread waits between them.
#include "variants/block/block.h"
#include "variants/matmul/driver.h"

struct side_by_side {
    struct qt_matmul_relay relay; // first, so that the relay is this
    struct qt_pass passes[QT_MAX_SIDE_BY_SIDE];
    int64_t tops[QT_MAX_SIDE_BY_SIDE];
    int count;
};

// What a variant sets up around the driver, as AMX's tiles, may depend on the format.
bool qt_can_run_side_by_side(const struct qt_matmul_variant *a, enum qt_format_id a_format,
                             const struct qt_matmul_variant *b, enum qt_format_id b_format) {
    const struct qt_kernel *first = &a->kernels[a_format], *second = &b->kernels[b_format];
    return a->run == b->run && (a->run == qt_matmul_drive || a_format == b_format) &&
           first->rows == second->rows && first->columns == second->columns &&
           first->quantize == second->quantize && first->activation_key == second->activation_key &&
           first->activation_bytes == second->activation_bytes;
}

static void multiply(struct qt_matmul_relay *relay, const struct qt_pass *whole,
                     const struct qt_matmul_piece *piece, const uint8_t *activations) {
    (void)whole;
    const struct side_by_side *all = (const struct side_by_side *)relay;
    for (int i = 0; i < all->count; i++) {
        const struct qt_pass *pass = &all->passes[i];
        const int64_t top = piece->first_row - all->tops[i];
        const int64_t end = QT_MIN(top + piece->rows, pass->problem->m);
        struct qt_matmul_piece own = {piece->block, .first_row = QT_MAX(top, 0)};
        own.block.product = pass->problem->products;
        for (; own.first_row < end; own.first_row += own.rows) {
            own.rows = (int)QT_MIN(end - own.first_row, qt_tallest_piece(pass));
            qt_multiply_piece(pass, &own, activations);
        }
    }
}

void qt_run_side_by_side(const struct qt_block_part *parts, int count,
                         struct qt_workspace *workspace, int ith, int nth) {
    struct side_by_side all = {.relay = {.multiply = multiply}, .count = count};
    struct qt_matmul_problem tall = parts[0].problem;
    tall.relay = &all.relay;
    tall.m = 0;
    for (int i = 0; i < count; i++) {
        all.passes[i] = qt_pass_of(parts[i].variant, &parts[i].problem, workspace, ith, nth);
        all.tops[i] = tall.m;
        const int rows = all.passes[i].kernel->rows;
        tall.m += QT_DIV_UP(parts[i].problem.m, rows) * rows;
    }
    qt_matmul_run(parts[0].variant, &tall, workspace, ith, nth);
}
