// What follows from a problem, for the driver and the reference alike.
#pragma once

#include "variants/attention/variant.h"

// The number of neighbouring heads that share both a head of K and a head of V.
int qt_attention_group(const struct qt_attention_problem *problem);

// ALiBi's factor of the mask.
double qt_attention_slope(const struct qt_attention_problem *problem, int head);

// The cell that a column reads, or -1.
static inline int64_t qt_cell_of_column(const struct qt_attention_problem *p, int stream,
                                        int64_t column) {
    if (!p->kv_rows)
        return column;
    const int32_t cell =
        ((const int32_t *)((const char *)p->kv_rows + stream * p->kv_rows_stream_stride))[column];
    return cell >= 0 && cell < p->cells ? cell : -1;
}

static inline const float *qt_query_of(const struct qt_attention_problem *p, int stream,
                                       int64_t token, int head) {
    return (const float *)((const char *)p->q + stream * p->q_stream_stride +
                           token * p->q_token_stride + head * p->q_head_stride);
}

static inline const uint8_t *qt_mask_row(const struct qt_attention_problem *p, int stream,
                                         int64_t token, int head) {
    const struct qt_attention_mask *mask = &p->mask;
    return (const uint8_t *)mask->data + stream % mask->streams * mask->stream_stride +
           head % mask->heads * mask->head_stride + token * mask->token_stride;
}

// Cell 0 of K or V, as a head of the queries reads it.
static inline const uint8_t *qt_cache_head(const struct qt_attention_problem *p,
                                           const struct qt_attention_cache *cache, int stream,
                                           int head) {
    return (const uint8_t *)cache->data +
           stream / (p->streams / cache->streams) * cache->stream_stride +
           head / (p->heads / cache->heads) * cache->head_stride;
}
