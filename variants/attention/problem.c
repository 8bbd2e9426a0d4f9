#include "variants/attention/problem.h"

#include <math.h>

// These keep every count of rows, and every size of scratch, far from overflowing.
enum { MAX_HEADS = 4096, MAX_STREAMS = 1 << 16, MAX_TOKENS = 1 << 24 };

static bool divides(int part, int whole) {
    return part >= 1 && whole % part == 0;
}

static const char *cache_flaw(const struct qt_attention_problem *problem,
                              const struct qt_attention_cache *cache) {
    if ((unsigned)cache->type >= QT_CACHE_TYPE_COUNT)
        return "the type of the cache is unknown";
    if (cache->size < 1 || cache->size > QT_MAX_HEAD_SIZE || cache->size % QT_HEAD_SIZE_STEP)
        return "a head size must be a multiple of 8, up to 1024";
    if (cache->size % qt_cache_formats[cache->type].block)
        return "the head size of a quantized cache must be a multiple of 32";
    if (!divides(cache->heads, problem->heads))
        return "the number of KV heads must divide the number of heads";
    if (!divides(cache->streams, problem->streams))
        return "the cache's number of streams must divide that of the queries";
    return NULL;
}

const char *qt_attention_flaw(const struct qt_attention_problem *p) {
    if (p->n < 0 || p->n > MAX_TOKENS)
        return "the number of tokens must be from 0 to 16777216";
    if (p->heads < 1 || p->heads > MAX_HEADS)
        return "the number of heads must be from 1 to 4096";
    if (p->streams < 1 || p->streams > MAX_STREAMS)
        return "the number of streams must be from 1 to 65536";
    if (p->cells < 0 || p->cells > INT32_MAX || p->columns < 0 || p->columns > INT32_MAX)
        return "the number of cells or columns must be from 0 to 2147483647";
    if (!p->kv_rows && p->columns > p->cells)
        return "there are more columns than cells";
    if (p->mask.data && (p->mask.heads < 1 || p->mask.streams < 1))
        return "a mask needs at least one head and one stream";
    if (!isfinite(p->scale) || !isfinite(p->softcap) || !isfinite(p->max_bias))
        return "the scale, the softcap and the maximum bias must be finite";
    const char *flaw = cache_flaw(p, &p->k);
    return flaw ? flaw : cache_flaw(p, &p->v);
}

int qt_cache_type_of_ggml(int ggml_type) {
    for (int type = 0; type < QT_CACHE_TYPE_COUNT; type++)
        if (qt_cache_formats[type].ggml_type == ggml_type)
            return type;
    return -1;
}

int qt_attention_group(const struct qt_attention_problem *problem) {
    int a = problem->heads / problem->k.heads, b = problem->heads / problem->v.heads;
    while (b) {
        const int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

double qt_attention_slope(const struct qt_attention_problem *problem, int head) {
    if (problem->max_bias <= 0)
        return 1;
    const int power = 1 << (31 - __builtin_clz((unsigned)problem->heads));
    const double steps = head < power ? head + 1 : head - power + 0.5;
    return exp2(-problem->max_bias * steps / power);
}

struct qt_shape qt_attention_shape_of(const struct qt_attention_problem *p) {
    return qt_attention_shape(qt_attention_format(p->k.type, p->v.type), p->k.size, p->v.size,
                              p->heads, p->heads / qt_attention_group(p), QT_MAX(p->columns, 1));
}
