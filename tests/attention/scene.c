#include "tests/attention/scene.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/bytes.h"
#include "tests/support/team.h"
#include "variants/attention/operands.h"
#include "variants/random/random.h"
#include "variants/threads/team.h"

const char *variant_pattern = "*";

const struct qt_attention_variant *next_variant(const struct qt_attention_problem *p, int *index) {
    for (const struct qt_candidate *c; (c = qt_attention_operation.candidate_at((*index)++));)
        if (!c->is_handoff && c->formats[qt_attention_format(p->k.type, p->v.type)] &&
            fnmatch(variant_pattern, c->name, FNM_EXTMATCH) == 0)
            return qt_attention_variant_of(c);
    return NULL;
}

static void *new_buffer(struct scene *s, size_t bytes) {
    void *data = guarded_new(bytes, s->plan.is_spaced ? GUARD_BEFORE : GUARD_AFTER);
    memset(data, 0xff, bytes); // a NaN in every type
    s->buffers[s->buffer_count++] = (struct scene_buffer){data, bytes};
    return data;
}

static void make_queries(struct scene *s, uint64_t *state) {
    struct qt_attention_problem *p = &s->problem;
    const size_t bytes = (p->k.size + s->plan.is_spaced) * sizeof(float);
    p->q_head_stride = s->plan.is_spaced ? p->n * bytes : bytes;
    p->q_token_stride = s->plan.is_spaced ? bytes : p->heads * bytes;
    p->q_stream_stride = p->n * p->heads * bytes;
    p->q = new_buffer(s, p->streams * p->q_stream_stride);
    for (size_t at = 0; at < p->streams * p->q_stream_stride; at += bytes)
        qt_random_activations(state, (float *)((char *)p->q + at), p->k.size);
}

static uint16_t mask_value(const struct scene_plan *plan, uint64_t *state, int token, int column) {
    const int own = plan->columns - plan->n + token;
    const uint64_t random = qt_random(state);
    const bool is_scattered = token % 5 != 4 && random >> 40 & 1;
    switch (plan->mask) {
    case MASK_WINDOW:
        return column <= own && column > own - 40 ? 0 : QT_MASKED;
    case MASK_SLOTS:
        return column / 5 % 3 == token % 3 ? 0 : QT_MASKED;
    case MASK_SCATTERED:
        return is_scattered ? 0 : QT_MASKED;
    case MASK_BIASED:
        return is_scattered ? 0x3800 + (random & 0x8fff) : QT_MASKED;
    case MASK_ONE_HOT:
        return column == token % plan->columns ? 0 : QT_MASKED;
    default:
        return column <= own ? 0 : QT_MASKED;
    }
}

static void make_mask(struct scene *s, uint64_t *state) {
    const struct scene_plan *plan = &s->plan;
    const size_t row = plan->columns + 3 * plan->is_spaced;
    const size_t bytes = row * sizeof(uint16_t), head_bytes = plan->n * bytes;
    uint16_t *mask = new_buffer(s, head_bytes * plan->mask_heads * plan->mask_streams);
    s->problem.mask =
        (struct qt_attention_mask){mask,  plan->mask_heads, plan->mask_streams,
                                   bytes, head_bytes,       head_bytes * plan->mask_heads};
    for (int i = 0; i < plan->n * plan->mask_heads * plan->mask_streams; i++)
        for (int column = 0; column < plan->columns; column++)
            mask[i * row + column] = mask_value(plan, state, i % plan->n, column);
}

// The last columns of each stream are padding, more of them in later streams.
static void make_kv_rows(struct scene *s, uint64_t *state) {
    struct qt_attention_problem *p = &s->problem;
    p->kv_rows_stream_stride = p->columns * sizeof(int32_t);
    int32_t *rows = new_buffer(s, p->streams * p->kv_rows_stream_stride);
    p->kv_rows = rows;
    for (int stream = 0; stream < p->streams; stream++)
        for (int64_t column = 0; column < p->columns; column++)
            *rows++ = column >= p->columns - p->columns * (stream + 1) / (p->streams + 4)
                          ? -1
                          : (int32_t)(qt_random(state) % (p->cells + 1)); // one is no cell
}

// Whether some token sees each cell, by stream of the cache.
static bool *find_seen_cells(const struct qt_attention_problem *p) {
    bool *seen = calloc(p->k.streams * p->cells, sizeof *seen);
    for (int stream = 0; stream < p->streams; stream++) {
        bool *cells = seen + stream / (p->streams / p->k.streams) * p->cells;
        for (int64_t row = 0; row < p->n * QT_MAX(p->mask.heads, 1); row++) {
            const uint8_t *mask =
                p->mask.data ? qt_mask_row(p, stream, row % p->n, (int)(row / p->n)) : NULL;
            for (int64_t column = 0; column < p->columns; column++) {
                const int64_t cell = qt_cell_of_column(p, stream, column);
                if (cell >= 0 && (!mask || qt_load16(mask + 2 * column) != QT_MASKED))
                    cells[cell] = true;
            }
        }
    }
    return seen;
}

// As a value, or as the scale of a block.
static void write_infinity(enum qt_cache_type type, uint8_t *head) {
    const uint32_t bits = type == QT_CACHE_F32    ? 0x7f800000
                          : type == QT_CACHE_BF16 ? 0x7f80
                                                  : 0x7c00;
    memset(head, 0, qt_cache_bytes(type, QT_HEAD_SIZE_STEP));
    qt_store32(head, bits);
}

static void make_cache(struct scene *s, uint64_t *state, const bool *seen,
                       struct qt_attention_cache *c) {
    const int64_t cells = s->problem.cells;
    const size_t bytes = qt_cache_bytes(c->type, c->size) + s->plan.is_spaced;
    c->cell_stride = s->plan.is_spaced ? bytes : c->heads * bytes;
    c->head_stride = s->plan.is_spaced ? cells * bytes : bytes;
    c->stream_stride = cells * c->heads * bytes;
    uint8_t *data = new_buffer(s, c->streams * c->stream_stride);
    c->data = data;
    for (int64_t i = 0; i < c->streams * cells; i++) {
        for (int head = 0; head < c->heads; head++) {
            uint8_t *at = data + i / cells * c->stream_stride + i % cells * c->cell_stride +
                          head * c->head_stride;
            if (seen[i])
                qt_random_cache(c->type, state, at, c->size);
            else if (i % 2)
                write_infinity(c->type, at);
        }
    }
}

static int or_default(int given, int otherwise) {
    return given ? given : otherwise;
}

struct scene scene_new(struct scene_plan plan) {
    plan.n = or_default(plan.n, 1);
    plan.columns = or_default(plan.columns, 1);
    plan.mask_heads = or_default(plan.mask_heads, 1);
    plan.mask_streams = or_default(plan.mask_streams, 1);
    const int k_size = or_default(plan.k_size, 32), k_heads = or_default(plan.k_heads, 1);
    const int streams = or_default(plan.streams, 1);
    const int cache_streams = or_default(plan.cache_streams, streams);
    struct scene s = {
        .plan = plan,
        .problem = {.n = plan.n,
                    .heads = or_default(plan.heads, 1),
                    .streams = streams,
                    .k = {NULL, plan.k_type, k_size, k_heads, .streams = cache_streams},
                    .v = {NULL, plan.v_type, or_default(plan.v_size, k_size),
                          or_default(plan.v_heads, k_heads), .streams = cache_streams},
                    .cells = or_default(plan.cells, plan.columns),
                    .columns = plan.columns,
                    .scale = plan.scale != 0 ? plan.scale : 1 / sqrtf((float)k_size),
                    .max_bias = plan.max_bias,
                    .softcap = plan.softcap}};
    struct qt_attention_problem *p = &s.problem;
    uint64_t state = 1000 * plan.n + plan.columns;
    make_queries(&s, &state);
    if (plan.mask != MASK_NONE)
        make_mask(&s, &state);
    if (plan.cells)
        make_kv_rows(&s, &state);
    bool *seen = find_seen_cells(p);
    make_cache(&s, &state, seen, &p->k);
    if (plan.v_is_in_k) {
        const int size = p->v.size;
        p->v = p->k;
        p->v.size = size;
    } else {
        make_cache(&s, &state, seen, &p->v);
    }
    free(seen);
    if (plan.has_sinks) {
        float *sinks = new_buffer(&s, p->heads * sizeof(float));
        for (int head = 0; head < p->heads; head++)
            sinks[head] = 4 - 3 * (float)head;
        p->sinks = sinks;
    }
    s.outputs = (size_t)p->streams * p->n * p->heads * p->v.size;
    p->output = new_buffer(&s, s.outputs * sizeof(float));
    assert_null(qt_attention_flaw(p));
    return s;
}

void scene_free(struct scene *s) {
    for (int i = 0; i < s->buffer_count; i++)
        guarded_free(s->buffers[i].data, s->buffers[i].bytes);
    free(s->expected);
}

void scene_expect(struct scene *s) {
    const struct qt_attention_problem *p = &s->problem;
    for (int i = 0; i < s->buffer_count - 1; i++)
        guarded_make_read_only(s->buffers[i].data, s->buffers[i].bytes);
    struct qt_expected *next = s->expected = malloc(s->outputs * sizeof *s->expected);
    for (int stream = 0; stream < p->streams; stream++)
        for (int64_t token = 0; token < p->n; token++)
            for (int head = 0; head < p->heads; head++, next += p->v.size)
                qt_attention_reference(p, stream, token, head, 0, p->v.size, next);
}

struct run {
    const struct qt_attention_variant *variant;
    const struct qt_attention_problem *problem;
    struct qt_workspace *workspace;
};

static void run_member(const void *shared, int ith, int nth) {
    const struct run *run = shared;
    qt_attention_run(run->variant, run->problem, run->workspace, ith, nth);
}

void scene_run(const struct scene *s, const struct qt_attention_variant *variant, int threads) {
    struct qt_workspace *w = qt_workspace_new();
    assert_true(qt_attention_reserve(w, variant, &s->problem, threads));
    guard_workspace(w);
    memset(s->problem.output, 0xff, s->outputs * sizeof(float));
    run_team(run_member, &(struct run){variant, &s->problem, w}, threads);
    free_guarded_workspace(w);
}

static void fail_at(const struct scene *s, const char *variant, size_t index, const char *what) {
    const struct qt_attention_problem *p = &s->problem;
    const struct qt_shape shape = qt_attention_shape_of(p);
    fail_msg("%s on %s, n = %d, mask %d: row %zu, value %zu is %.9g, which %s %.9g +- %.3g",
             variant, qt_shape_label(&shape).text, s->plan.n, s->plan.mask, index / p->v.size,
             index % p->v.size, p->output[index], what, s->expected[index].value,
             s->expected[index].tolerance);
}

void scene_check(struct scene *s, int threads) {
    if (!s->expected)
        scene_expect(s);
    const float *output = s->problem.output;
    uint32_t *bits = calloc(s->outputs, sizeof *bits);
    const struct qt_attention_variant *variant;
    for (int next = 0; (variant = next_variant(&s->problem, &next));) {
        scene_run(s, variant, 1);
        for (size_t i = 0; i < s->outputs; i++)
            if (!(fabs(output[i] - s->expected[i].value) <= s->expected[i].tolerance))
                fail_at(s, variant->candidate.name, i, "is not");
        if (threads == 1)
            continue;
        memcpy(bits, output, s->outputs * sizeof *bits);
        scene_run(s, variant, threads);
        for (size_t i = 0; i < s->outputs; i++)
            if (qt_load32(output + i) != bits[i])
                fail_at(s, variant->candidate.name, i, "differs from one thread's result for");
    }
    free(bits);
    scene_free(s);
}
