// Every variant of version 0.1.0 is still listed where the CPU has its features, still takes its
// formats, and still gives the same bits.
//
// The tables hold what that version's code gave on these operands. So the operands must not change
// either, and they come from variants/random/.
#include "tests/support/unit.h"
#include "variants/matmul/variant.h"
#include "variants/random/random.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const formats[] = {
    "Q1_0",   "Q2_0",    "PQ2_0", "TQ1_0", "TQ2_0", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS",
    "IQ2_S",  "IQ3_XXS", "IQ3_S", "Q2_K",  "Q3_K",  "Q4_K",  "Q5_K",  "Q6_K",    "IQ4_NL",
    "IQ4_XS", "MXFP4",   "NVFP4", "Q4_0",  "Q4_1",  "Q5_0",  "Q5_1",  "Q8_0"};

static const struct released_variant {
    const char *name;
    uint32_t features;
    uint32_t formats; // a bit for each entry of `formats`
    uint64_t digest;
} released[] = {
#include QT_RELEASED_VARIANTS
};

// Both end in partly filled tiles. The second is deeper than any panel, so its sums pass from one
// panel to the next.
static const struct product_size { int m, k, n; } sizes[] = {{35, 512, 13}, {3, 4096 + 256, 1}};

static void *allocate(size_t bytes) {
    void *memory = aligned_alloc(QT_LINE, QT_DIV_UP(bytes, QT_LINE) * QT_LINE);
    assert_non_null(memory);
    return memory;
}

// FNV-1a.
static uint64_t add_to_digest(uint64_t digest, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3u;
    return digest;
}

// Drawing weights takes longer than multiplying them, so all variants share them.
static const void *weights_of(size_t format_index, size_t size_index) {
    static void *drawn[QT_COUNT(formats)][QT_COUNT(sizes)];
    void **weights = &drawn[format_index][size_index];
    if (!*weights) {
        const int format = qt_format_named(formats[format_index]);
        const int64_t count = (int64_t)sizes[size_index].m * sizes[size_index].k;
        *weights = allocate(qt_row_bytes(format, count));
        qt_random_weights(format, &(uint64_t){1}, *weights, count);
    }
    return *weights;
}

static uint64_t add_product(uint64_t digest, const struct qt_matmul_variant *variant, int format,
                            const struct product_size *size, const void *weights) {
    const int64_t m = size->m, k = size->k, n = size->n;
    float *x = allocate(n * k * sizeof *x), *y = allocate(n * m * sizeof *y);
    qt_random_activations(&(uint64_t){2}, x, n * k);
    void *pack = NULL;
    if (variant->layout != QT_NATIVE) {
        pack = allocate(qt_matrix_bytes(format, variant->layout, m, k));
        qt_pack(format, variant->layout, weights, qt_row_bytes(format, k), m, k, pack, 0, 1);
    }
    const struct qt_product product = {
        .weights = pack ? pack : weights, .n = n, .x = x, .y = y, .x_stride = k, .y_stride = m};
    const struct qt_matmul_problem problem = {.format = format,
                                              .m = m,
                                              .k = k,
                                              .row_stride = qt_row_bytes(format, k),
                                              .products = &product,
                                              .product_count = 1};
    struct qt_workspace *workspace = qt_workspace_new();
    assert_true(workspace && qt_matmul_reserve(workspace, variant, format, k, 1));
    qt_matmul_run(variant, &problem, workspace, 0, 1);
    digest = add_to_digest(digest, y, n * m * sizeof *y);
    qt_workspace_free(workspace);
    free(pack);
    free(y);
    free(x);
    return digest;
}

static uint64_t digest_of(const struct qt_matmul_variant *variant, uint32_t format_bits) {
    uint64_t digest = 0xcbf29ce484222325u;
    for (size_t f = 0; f < QT_COUNT(formats); f++)
        for (size_t s = 0; (format_bits >> f & 1) && s < QT_COUNT(sizes); s++)
            digest = add_product(digest, variant, qt_format_named(formats[f]), &sizes[s],
                                 weights_of(f, s));
    return digest;
}

static bool runs_here(const struct released_variant *row) {
    return !(row->features & ~qt_cpu_features());
}

static void each_is_listed_with_its_formats(void **state) {
    (void)state;
    for (const struct released_variant *row = released; row < released + QT_COUNT(released);
         row++) {
        if (!runs_here(row))
            continue;
        const struct qt_matmul_variant *variant = qt_matmul_variant_named(row->name);
        if (!variant)
            fail_msg("%s is gone", row->name);
        for (size_t f = 0; f < QT_COUNT(formats); f++) {
            const int format = qt_format_named(formats[f]);
            assert_true(format >= 0);
            if (variant && (row->formats >> f & 1) &&
                !qt_matmul_variant_applies(variant, format, row->features))
                fail_msg("%s no longer takes %s with the same features", row->name, formats[f]);
        }
    }
}

static void each_gives_the_same_bits(void **state) {
    (void)state;
    int compared = 0, changed = 0;
    for (const struct released_variant *row = released; row < released + QT_COUNT(released);
         row++) {
        if (!runs_here(row))
            continue;
        const struct qt_matmul_variant *variant = qt_matmul_variant_named(row->name);
        assert_non_null(variant);
        const uint64_t digest = digest_of(variant, row->formats);
        compared++;
        if (digest != row->digest) {
            print_error("%s now gives the digest %016" PRIx64 "\n", row->name, digest);
            changed++;
        }
    }
    print_message("this CPU runs %d of the %zu variants\n", compared, QT_COUNT(released));
    assert_true(compared > 0);
    assert_int_equal(changed, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_is_listed_with_its_formats),
        cmocka_unit_test(each_gives_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
