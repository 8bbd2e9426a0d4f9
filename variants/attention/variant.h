// Attention over a cache of keys and values, as ggml's FLASH_ATTN_EXT defines it, and its variants.
#pragma once

#include "kernels/attention/kernel.h"
#include "kernels/cpu.h"
#include "variants/operation.h"
#include "variants/threads/workspace.h"

extern const struct qt_operation qt_attention_operation;

// K or V: for each stream, head and cell, `size` values of `type`, at any alignment.
struct qt_attention_cache {
    const void *data;
    enum qt_cache_type type;
    int size;
    int heads, streams; // each divides that of the queries, and serves a run of neighbours
    size_t cell_stride, head_stride, stream_stride;
};

// A half for each token and column, which is added to the logit; minus infinity hides the column.
// Head h of stream s uses the mask of head h % heads and stream s % streams.
struct qt_attention_mask {
    const void *data; // NULL: every token sees every column
    int heads, streams;
    size_t token_stride, head_stride, stream_stride;
};

// For each stream, token and head, with c the columns that the token sees:
//
//     s[c]   = scale * q . k[c], and with a softcap, softcap * tanh(that / softcap)
//     output = softmax(s + slope * mask, sink) . v
//
// A token that sees no column gives zeros. All strides are in bytes.
struct qt_attention_problem {
    int64_t n; // tokens in each stream; may be 0
    int heads, streams;
    const float *q; // k.size floats for each stream, head and token
    size_t q_token_stride, q_head_stride, q_stream_stride;

    struct qt_attention_cache k, v; // they may overlap
    int64_t cells;                  // in both
    int64_t columns;                // of the mask and of kv_rows; without kv_rows, at most `cells`
    // If not NULL, the cell of each column, for each stream. No token sees a column whose number is
    // not that of a cell, such as -1. Without it, column c is cell c.
    const int32_t *kv_rows;
    size_t kv_rows_stream_stride;

    struct qt_attention_mask mask;
    const float *sinks; // NULL, or for each head one more logit, which has no value
    float scale;
    float max_bias; // of ALiBi; 0 for a slope of 1
    float softcap;  // 0 for none

    float *output; // [stream][token][head][v.size], without gaps; it overlaps no other operand
};

// NULL for a problem that every variant of its format can run, and otherwise what is wrong with
// it. It reads no operand.
const char *qt_attention_flaw(const struct qt_attention_problem *problem);

// The type with that id in ggml, or -1.
int qt_cache_type_of_ggml(int ggml_type);

// A format is a type of K and a type of V. Its name is "F16", or "Q8_0/Q4_0" if they differ.
enum { QT_ATTENTION_FORMAT_COUNT = QT_CACHE_TYPE_COUNT * QT_CACHE_TYPE_COUNT };

static inline int qt_attention_format(enum qt_cache_type k_type, enum qt_cache_type v_type) {
    return (int)k_type * QT_CACHE_TYPE_COUNT + (int)v_type;
}

static inline enum qt_cache_type qt_attention_k_type(int format) {
    return (enum qt_cache_type)(format / QT_CACHE_TYPE_COUNT);
}

static inline enum qt_cache_type qt_attention_v_type(int format) {
    return (enum qt_cache_type)(format % QT_CACHE_TYPE_COUNT);
}

// The sizes of a shape. The depth is the number of cells, the batch's own included.
enum { QT_K_SIZE, QT_V_SIZE, QT_HEADS, QT_KV_HEADS, QT_CACHE_DEPTH };

static inline struct qt_shape qt_attention_shape(int format, int64_t k_size, int64_t v_size,
                                                 int64_t heads, int64_t kv_heads, int64_t depth) {
    return (struct qt_shape){
        &qt_attention_operation, format, {k_size, v_size, heads, kv_heads, depth}};
}

// The shape whose times predict this problem's, at its n. The depth is the number of columns.
struct qt_shape qt_attention_shape_of(const struct qt_attention_problem *problem);

// The problem that the descriptor's operands stand for: one stream, with llama.cpp's layout.
//
//     stored   K as [cell][kv head][k_size], and from the next multiple of 64 bytes V likewise
//     input    Q as [token][head][k_size] floats, and then the mask as [token][cell] halves
//
// The mask is causal, and the tokens are the last n cells. If n exceeds the depth, the first
// n - depth tokens see cell 0 alone. With `one_hot`, token t sees only cell t % depth.
struct qt_attention_problem qt_attention_problem_of(const struct qt_operands *operands);

// The float64 reference for values `first` to `first + count - 1` of one head of one token, and the
// bound of docs/verification.md. It allocates nothing, and its time hardly depends on `count`.
void qt_attention_reference(const struct qt_attention_problem *problem, int stream, int64_t token,
                            int head, int first, int count, struct qt_expected *expected);

// The same for the float at `index` in the problem's output.
struct qt_expected qt_attention_expected(const struct qt_attention_problem *problem, int64_t index);

struct qt_attention_family;
struct qt_attention_variant;

typedef void qt_attention_run_fn(const struct qt_attention_variant *variant,
                                 const struct qt_attention_problem *problem,
                                 struct qt_workspace *workspace, int ith, int nth);

// The loops that every variant runs.
qt_attention_run_fn qt_attention_drive;

struct qt_attention_variant {
    struct qt_candidate candidate;
    const struct qt_attention_family *family;
    qt_attention_lookup *vector_unit, *extension; // the second may be NULL
    qt_attention_run_fn *run;
    int block_rows; // a thread passes over the cache once for this many rows of a KV head
};

// The candidate must be a variant of this operation, and no handoff.
static inline const struct qt_attention_variant *
qt_attention_variant_of(const struct qt_candidate *candidate) {
    return (const struct qt_attention_variant *)candidate;
}

// Makes room in a workspace for this problem at any depth, on up to `threads` threads. It reads no
// operand, allocates only to grow, and is false without memory.
bool qt_attention_reserve(struct qt_workspace *workspace,
                          const struct qt_attention_variant *variant,
                          const struct qt_attention_problem *problem, int threads);

// Threads 0 to nth - 1 all call this with the same arguments, on a workspace reserved for them. The
// problem has no flaw, and the variant takes its format. The output is complete, and the workspace
// is free for the next run, once all have returned.
static inline void qt_attention_run(const struct qt_attention_variant *variant,
                                    const struct qt_attention_problem *problem,
                                    struct qt_workspace *workspace, int ith, int nth) {
    variant->run(variant, problem, workspace, ith, nth);
}
