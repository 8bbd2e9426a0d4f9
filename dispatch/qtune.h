/* libqtune: products of GGUF weights and float activations, and attention, on the caller's threads.
 *
 *     qtune_open            once: reads the tuning database
 *     qtune_team_new        once for each set of threads that multiply together
 *     qtune_weight_prepare  once for each matrix
 *     qtune_multiply        from every thread of a team
 *     qtune_attend          likewise
 *
 * The library starts no threads, and never prints, exits or aborts. Dispatchers and weights may be
 * shared between threads and teams. A team runs one call at a time.
 */
#ifndef QTUNE_H
#define QTUNE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QTUNE_API __attribute__((visibility("default")))

typedef enum qtune_status {
    QTUNE_OK = 0,
    QTUNE_ERROR_ARGUMENT = 1, /* a null pointer, or a size, stride or thread number out of range */
    QTUNE_ERROR_FORMAT = 2,   /* an unknown format, or rows that are not whole blocks of it */
    QTUNE_ERROR_MEMORY = 3
} qtune_status;

typedef struct qtune_dispatcher qtune_dispatcher;
typedef struct qtune_weight qtune_weight;
typedef struct qtune_team qtune_team;

/* The library's version, such as "0.1.0". */
QTUNE_API const char *qtune_version(void);

/* A status in words. Never NULL. */
QTUNE_API const char *qtune_status_text(qtune_status status);

/* Reads the QTUNE_* variables and the tuning database; a NULL `database` means the default one.
 * A missing or damaged database is no error: built-in defaults apply, and qtune_notice says why. */
QTUNE_API qtune_status qtune_open(const char *database, qtune_dispatcher **dispatcher);

/* One line on where the dispatcher's choices come from. Valid until qtune_close. */
QTUNE_API const char *qtune_notice(const qtune_dispatcher *dispatcher);

/* Free the dispatcher's weights first. Like the other functions that free, it accepts NULL. */
QTUNE_API void qtune_close(qtune_dispatcher *dispatcher);

/* The scratch memory and barrier for `threads` of the caller's threads, 1 to 4096. */
QTUNE_API qtune_status qtune_team_new(int threads, qtune_team **team);
QTUNE_API void qtune_team_free(qtune_team *team);

/* Prepares `m` rows of `k` weights for teams of about `threads` threads.
 *
 * `format` is a GGUF type name such as "Q4_K" or "F16", in any letter case. `blocks` holds the rows
 * one after the other as a GGUF file does, in exactly `bytes` bytes, at any alignment. It must stay
 * valid and unchanged until qtune_weight_free. Where a packed copy is faster and fits the budget
 * (QTUNE_PACK_MB), the first product makes one. */
QTUNE_API qtune_status qtune_weight_prepare(qtune_dispatcher *dispatcher, const char *format,
                                            const void *blocks, size_t bytes, int64_t m, int64_t k,
                                            int threads, qtune_weight **weight);
QTUNE_API void qtune_weight_free(qtune_weight *weight);

/* For each column c < n and row r < m:
 *
 *     y[c * y_stride + r] = sum over i < k of weight[r][i] * x[c * x_stride + i]
 *
 * with x rounded no further than ggml rounds it: to int8 in blocks for a quantized format, to BF16
 * for BF16, and otherwise not at all. Strides count floats; x and y must not overlap.
 *
 * Every thread of the team calls this with its own `thread`, counted from 0, and otherwise the same
 * arguments. All get the same status. Once any of them has returned, y is complete. */
QTUNE_API qtune_status qtune_multiply(qtune_team *team, int thread, qtune_weight *weight, int64_t n,
                                      const float *x, int64_t x_stride, float *y, int64_t y_stride);

/* The keys or the values of a KV cache, as ggml stores them, at any alignment. A cell is one token
 * of the context. Strides here and below count bytes, and one of 0 shares what it steps over. */
typedef struct qtune_cache {
    /* "F16", "BF16", "F32", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1" or "IQ4_NL", in any case */
    const char *type;
    const void *data;
    int head_size; /* a multiple of 8, or of 32 for a quantized type; at most 1024 */
    int heads;     /* divides the number of query heads; each serves a run of neighbours */
    size_t cell_stride, head_stride, stream_stride;
} qtune_cache;

/* Start from a zeroed struct: the fields from `mask` on are optional. */
typedef struct qtune_attention {
    int64_t n;   /* tokens in each stream */
    int heads;   /* of the queries */
    int streams; /* independent sequences; at least 1 */
    const float *q;
    size_t q_token_stride, q_head_stride, q_stream_stride;
    qtune_cache k, v; /* they may overlap, as with latent attention */
    int64_t cells;
    float scale;
    float *output; /* [stream][token][head][v.head_size], without gaps; it overlaps nothing */

    /* IEEE halves, one for each token and column; minus infinity hides a column. */
    const uint16_t *mask;
    size_t mask_token_stride, mask_head_stride, mask_stream_stride;
    /* [stream][columns]: the cell of each column, or -1 for none. Without it, column c is cell c.
     */
    const int32_t *kv_rows;
    int64_t columns;
    const float *sinks; /* for each head one more logit, which has no value */
    float max_bias;     /* of ALiBi, whose slope for each head multiplies the mask */
    float softcap;      /* logits become softcap * tanh(logit / softcap) */
} qtune_attention;

/* For each stream, token and head, as ggml's FLASH_ATTN_EXT:
 *
 *     output = softmax(scale * q . k + mask) . v
 *
 * A token that sees no column gives zeros. Threads call this as they call qtune_multiply. */
QTUNE_API qtune_status qtune_attend(qtune_team *team, int thread, qtune_dispatcher *dispatcher,
                                    const qtune_attention *attention);

#ifdef __cplusplus
}
#endif

#endif
