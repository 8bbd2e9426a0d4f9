/* libqtune: products of GGUF weights and float activations, on the caller's threads.
 *
 *     qtune_open            once: reads the tuning database
 *     qtune_team_new        once for each set of threads that multiply together
 *     qtune_weight_prepare  once for each matrix
 *     qtune_multiply        from every thread of a team
 *
 * The library starts no threads, and never prints, exits or aborts. Dispatchers and weights may be
 * shared between threads and teams. A team runs one product at a time.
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

#ifdef __cplusplus
}
#endif

#endif
