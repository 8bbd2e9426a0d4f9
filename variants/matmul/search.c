// Which values of the matrix product's parameters are worth trying, and on which products. One
// probe is in Q4_K, which waits for memory, and the other in IQ4_XS, which is slow to unpack. So a
// value that suits only one kind of format is not taken.
#include "variants/matmul/parameters.h"

// About as many rows for each thread as a model gives it, but no more than a large layer has.
static int64_t rows_for(int threads, int each) {
    return QT_MIN((int64_t)each * threads, 14336);
}

static struct qt_search search_on(int64_t m, int64_t other_m, int64_t k, int n) {
    return (struct qt_search){
        .probes = {qt_matmul_shape(QT_Q4_K, m, k, 0), qt_matmul_shape(QT_IQ4_XS, other_m, k, 0)},
        .n = n};
}

static void try_value(struct qt_search *search, enum qt_matmul_parameter parameter, int threads,
                      int64_t value) {
    int count = 0;
    while (search->values[count])
        count++;
    if (value != qt_matmul_parameter(&(struct qt_matmul_problem){0}, parameter, threads))
        search->values[count] = (int)QT_MIN(value, QT_LARGEST_VALUE);
}

// Lines that come too early push others out of the first-level cache. Only the x86 kernels prefetch
// by distance.
static struct qt_search search_prefetch(const struct qt_search_site *site) {
    const int64_t m = rows_for(site->threads, 1024);
    struct qt_search search = search_on(m, m, 2048, 1);
    for (int share = 32; share >= 2 && site->allowed & QT_CPU_AVX2; share /= 2)
        try_value(&search, QT_PREFETCH_BYTES, site->threads, site->level1_bytes / share);
    if (site->allowed & QT_CPU_AVX2)
        try_value(&search, QT_PREFETCH_BYTES, site->threads, QT_NO_PREFETCH);
    return search;
}

// A block that fits the second-level cache spares the third, at the cost of unpacking more often.
static struct qt_search search_block(const struct qt_search_site *site) {
    const int64_t m = rows_for(site->threads, 256);
    struct qt_search search = search_on(m, m, 4096, 512);
    for (int halves = 1; halves <= 2; halves++)
        try_value(&search, QT_BLOCK_KIB, site->threads, site->level2_bytes * halves / 2048);
    return search;
}

static struct qt_search search_portion(const struct qt_search_site *site) {
    struct qt_search search =
        search_on(rows_for(site->threads, 1024), rows_for(site->threads, 128), 2048, 1);
    for (int weights = 16 << 10; weights <= 1 << 20; weights *= 4)
        try_value(&search, QT_PORTION_WEIGHTS, site->threads, weights);
    return search;
}

// A value that leaves all threads to even the smaller probe would change nothing.
static struct qt_search search_threads(const struct qt_search_site *site) {
    enum { K = 2048, FEW_ROWS = 256 };
    struct qt_search search = search_on(4 * FEW_ROWS, FEW_ROWS, K, 1);
    for (int weights = 16 << 10; weights <= 256 << 10; weights *= 2)
        if ((int64_t)weights * site->threads > FEW_ROWS * K)
            try_value(&search, QT_THREAD_WEIGHTS, site->threads, weights);
    return search;
}

const struct qt_parameter qt_matmul_parameters[] = {
    [QT_PREFETCH_BYTES] = {"prefetch_bytes", search_prefetch},
    [QT_BLOCK_KIB] = {"block_kib", search_block},
    [QT_PORTION_WEIGHTS] = {"portion_weights", search_portion},
    [QT_THREAD_WEIGHTS] = {"thread_weights", search_threads},
    {0},
};
