// Shares out the heads, and with many threads runs of their rows. No bit depends on that.
#include <math.h>

#include "variants/delta_net/delta_net.h"
#include "variants/threads/team.h"

static const struct qt_delta_kernel *const kernels[] = {QT_FOR_UNITS(qt_delta_kernel)};

struct piece {
    const struct qt_delta_problem *problem;
    int sequence, head, first_row;
};

static struct qt_delta_token token_of(const struct piece *piece, int64_t t) {
    const struct qt_delta_problem *p = piece->problem;
    const int sequence = piece->sequence, head = piece->head;
    return (struct qt_delta_token){
        .q = qt_delta_vector(p, &p->q, sequence, head, t),
        .k = qt_delta_vector(p, &p->k, sequence, head, t),
        .v = qt_delta_vector(p, &p->v, sequence, head, t) + piece->first_row,
        .gate = qt_delta_vector(p, &p->gates, sequence, head, t),
        .beta = *qt_delta_vector(p, &p->betas, sequence, head, t),
        .output =
            p->output + ((sequence * p->n + t) * p->heads + head) * p->size + piece->first_row};
}

static size_t offset_in_state(const struct piece *piece) {
    const struct qt_delta_problem *p = piece->problem;
    return (((size_t)piece->sequence * p->heads + piece->head) * p->size + piece->first_row) *
           p->size;
}

// Where the state goes after a token. Those too early for a snapshot use the oldest one's room.
static float *state_after(const struct piece *piece, int64_t token) {
    const struct qt_delta_problem *p = piece->problem;
    const int64_t slot = QT_MIN(p->n - 1 - token, p->snapshots - 1);
    return p->new_states + slot * qt_delta_state_floats(p) + offset_in_state(piece);
}

static void run_piece(const struct qt_unit_variant *variant, const struct piece *piece,
                      const struct qt_delta_job *job) {
    const struct qt_delta_kernel *kernel = kernels[variant->unit];
    const struct qt_delta_problem *p = piece->problem;
    const int chunk = variant->family->setting;
    // Chunks pass over the states between their tokens, so they end at the oldest snapshot.
    const int64_t chunked = chunk ? QT_MAX(p->n - p->snapshots + 1, 0) : 0;
    const float *state = p->state + offset_in_state(piece);
    if (chunked) {
        kernel->load_state(job, state);
        for (int64_t first = 0; first < chunked; first += chunk) {
            struct qt_delta_token tokens[QT_DELTA_MAX_CHUNK];
            const int count = (int)QT_MIN(chunk, chunked - first);
            for (int t = 0; t < count; t++)
                tokens[t] = token_of(piece, first + t);
            kernel->chunk(job, tokens, count);
        }
        kernel->store_state(job, state_after(piece, chunked - 1));
        state = state_after(piece, chunked - 1);
    }
    for (int64_t t = chunked; t < p->n; t++) {
        const struct qt_delta_token token = token_of(piece, t);
        kernel->step(job, &token, state, state_after(piece, t));
        state = state_after(piece, t);
    }
}

// Each part of a head repeats the work on its keys, so heads are cut only to keep threads busy.
static int parts_of_a_head(const struct qt_delta_problem *p, int nth) {
    const int64_t heads = (int64_t)p->sequences * p->heads;
    int parts = 1;
    while (parts < p->size / QT_DELTA_GRAIN &&
           8 * heads * parts < 7 * QT_DIV_UP(heads * parts, nth) * nth)
        parts++;
    return parts;
}

void qt_delta_drive(const struct qt_unit_variant *variant, const struct qt_delta_problem *p,
                    struct qt_workspace *workspace, int ith, int nth) {
    const int parts = parts_of_a_head(p, nth), grains = p->size / QT_DELTA_GRAIN;
    struct qt_delta_job job = {.size = p->size,
                               .has_channel_gates = p->has_channel_gates,
                               .scale = 1 / sqrtf((float)p->size),
                               .scratch = (void *)(workspace->own + ith * workspace->own_bytes)};
    struct qt_share share =
        qt_share_out(workspace, (int64_t)p->sequences * p->heads * parts, ith, nth);
    for (int64_t index; (index = qt_take_piece(&share)) >= 0;) {
        const int part = (int)(index % parts);
        const struct piece piece = {p, (int)(index / parts / p->heads),
                                    (int)(index / parts % p->heads),
                                    grains * part / parts * QT_DELTA_GRAIN};
        job.rows = grains * (part + 1) / parts * QT_DELTA_GRAIN - piece.first_row;
        run_piece(variant, &piece, &job);
    }
    qt_leave(workspace, ith, nth, &(struct qt_leftover){0});
}
