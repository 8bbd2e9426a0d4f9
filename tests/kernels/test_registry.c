// The registry, the table of defaults and the packed layout's size, on whatever CPU this is.
#include <string.h>

#include "tests/kernels/harness.h"
#include "tests/support/unit.h"
#include "variants/matmul/listing.h"

static const int widths[] = {1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 512, 1 << 20};

static bool is_runnable(const struct qt_matmul_listing *listing) {
    return !(listing->features & ~qt_cpu_features());
}

static void check_listings(const struct qt_matmul_listing *listing, int formats) {
    for (; listing->name; listing++) {
        int found = 0;
        for (int layout = 0; is_runnable(listing) && layout < QT_LAYOUT_COUNT; layout++) {
            for (int format = 0; format < formats; format++) {
                struct qt_kernel kernel = {0};
                if (!(listing->layouts & QT_BIT(layout)) ||
                    !listing->lookup(&qt_formats[format], &kernel))
                    continue;
                const struct qt_matmul_variant *v =
                    qt_matmul_variant_listed(listing->name, layout, format, ~0u);
                if (!v || v->kernels[format].multiply != kernel.multiply)
                    fail_msg("%s lost %s", listing->name, qt_formats[format].name);
                found++;
            }
        }
        if (is_runnable(listing) && !found)
            fail_msg("%s takes no format", listing->name);
    }
}

static void every_listing_becomes_variants_for_all_that_it_takes(void **state) {
    (void)state;
    check_listings(qt_matmul_listings, QT_QUANTIZED_COUNT);
    check_listings(qt_float_listings, QT_FORMAT_COUNT);
    // It comes last, and so is the first to be lost from a full registry.
    assert_non_null(qt_matmul_variant_named("precise/portable/16x3k512-packed"));
}

static void names_are_whole_and_unique(void **state) {
    (void)state;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *v = qt_matmul_variant_at(i);
        assert_ptr_equal(qt_matmul_variant_named(v->candidate.name), v);
        assert_string_equal(strrchr(v->candidate.name, '-') + 1,
                            qt_hold_name((enum qt_hold)v->layout));
        assert_ptr_equal(strchr(strchr(v->candidate.name, '/') + 1, '/'),
                         strrchr(v->candidate.name, '/'));
    }
    assert_null(qt_matmul_variant_at(-1));
    assert_null(qt_matmul_variant_at(qt_matmul_variant_count()));
    assert_null(qt_matmul_variant_named(QT_HANDOFF_HOST));
}

static bool keeps_the_rules_of_kernel_h(const struct qt_matmul_variant *v,
                                        const struct qt_kernel *k) {
    return k->rows > 0 && k->rows % QT_TILE_ROWS == 0 && k->rows <= QT_MAX_TILES * QT_TILE_ROWS &&
           k->columns > 0 && k->columns <= QT_MAX_COLUMNS && k->activation_bytes % QT_LINE == 0 &&
           (!k->unpack ||
            (k->panel_bytes % QT_LINE == 0 && v->depth > 0 && v->depth % QT_SUPERBLOCK == 0));
}

static void descriptors_are_well_formed(void **state) {
    (void)state;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *v = qt_matmul_variant_at(i);
        assert_int_equal(v->candidate.features & ~qt_cpu_features(), 0);
        assert_true(!v->candidate.max_n || v->candidate.min_n <= v->candidate.max_n);
        for (int format = 0; format < QT_FORMAT_COUNT; format++)
            if (qt_matmul_variant_applies(v, format, ~0u) &&
                !keeps_the_rules_of_kernel_h(v, &v->kernels[format]))
                fail_msg("%s on %s", v->candidate.name, qt_formats[format].name);
    }
}

// A row with a misspelt name would be passed over in silence.
static void check_names(const struct qt_matmul_default *row,
                        const struct qt_matmul_listing *listings) {
    for (; row->name; row++) {
        bool known = strcmp(row->name, QT_HANDOFF_VECDOT) == 0;
        for (const struct qt_matmul_listing *listing = listings; listing->name; listing++)
            known |=
                strcmp(listing->name, row->name) == 0 && listing->layouts & QT_BIT(row->layout);
        for (int format = 0; format < QT_FORMAT_COUNT; format++)
            known |= qt_matmul_variant_listed(row->name, row->layout, format, 0) != NULL;
        if (!known)
            fail_msg("no listing %s is %s", row->name, qt_hold_name((enum qt_hold)row->layout));
    }
}

static void every_default_names_a_listing(void **state) {
    (void)state;
    check_names(qt_matmul_defaults, qt_matmul_listings);
    check_names(qt_float_defaults, qt_float_listings);
}

enum supply { NO_VARIANT, ONLY_PORTABLE, VECTOR_KERNELS };

// A stand-in for BLAS is never a default, and the planner offers no hold for its sake.
static enum supply supply_of(enum qt_format_id format, enum qt_layout layout, uint32_t allowed) {
    enum supply supply = NO_VARIANT;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *v = qt_matmul_variant_at(i);
        if (v->layout == layout && !v->candidate.only_for_blas &&
            qt_matmul_variant_applies(v, format, allowed))
            supply = QT_MAX(supply, v->candidate.features ? VECTOR_KERNELS : ONLY_PORTABLE);
    }
    return supply;
}

static void check_default(enum qt_format_id format, enum qt_layout layout, int n,
                          const struct qt_isa *isa) {
    const enum supply supply = supply_of(format, layout, isa->allowed);
    const struct qt_matmul_variant *alone =
        qt_matmul_default_variant(format, layout, n, isa->allowed, false);
    const struct qt_matmul_variant *hosted =
        qt_matmul_default_variant(format, layout, n, isa->allowed, true);
    if (supply == NO_VARIANT) {
        assert_true(qt_formats[format].is_float ? layout != QT_NATIVE : layout == QT_EXPANDED);
        assert_true(!alone && !hosted && qt_matmul_default_layout(format, isa->allowed) != layout);
        return;
    }
    if (!alone || alone->layout != layout ||
        !qt_matmul_variant_applies(alone, format, isa->allowed) ||
        (supply == VECTOR_KERNELS && !alone->candidate.features) || (hosted && hosted != alone))
        fail_msg("%s %s at n = %d under QTUNE_ISA=%s: %s, and with a host %s",
                 qt_hold_name((enum qt_hold)layout), qt_formats[format].name, n, isa->name,
                 alone ? alone->candidate.name : "nothing",
                 hosted ? hosted->candidate.name : "the host");
    if (hosted && layout == qt_matmul_default_layout(format, isa->allowed))
        assert_int_not_equal(hosted->candidate.features, 0); // plain C never beats ggml
}

static void there_is_always_a_default_and_it_is_portable_only_for_want_of_better(void **state) {
    (void)state;
    for (const struct qt_isa *isa = qt_isas; isa->name; isa++)
        for (int format = 0; format < QT_FORMAT_COUNT; format++)
            for (int layout = 0; layout < QT_LAYOUT_COUNT; layout++)
                for (size_t w = 0; w < QT_COUNT(widths); w++)
                    check_default(format, layout, widths[w], isa);
}

static void some_value_of_qtune_isa_allows_every_listing(void **state) {
    (void)state;
    assert_string_equal(qt_isas[0].name, "portable");
    assert_int_equal(qt_isas[0].allowed, 0);
    const struct qt_matmul_listing *const tables[] = {qt_matmul_listings, qt_float_listings};
    for (size_t t = 0; t < QT_COUNT(tables); t++) {
        for (const struct qt_matmul_listing *listing = tables[t]; listing->name; listing++) {
            bool allowed = false;
            for (const struct qt_isa *isa = qt_isas; isa->name; isa++)
                allowed |= !(listing->features & ~isa->allowed);
            assert_true(allowed);
        }
    }
}

static void packs_are_little_larger_than_the_file(void **state) {
    (void)state;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        const struct qt_format *f = &qt_formats[format];
        const double limit = 8 * f->block_bytes >= 4 * f->block ? 1.06
                             : f->code_bits < 4 && !f->grid     ? 1.1
                                                                : 1.65;
        const double ratio = (double)qt_matrix_bytes(format, QT_PACKED, 4096, 4096) /
                             (double)qt_matrix_bytes(format, QT_NATIVE, 4096, 4096);
        if (ratio > limit)
            fail_msg("%s packs to %.3f times its bytes, above %.2f", f->name, ratio, limit);
    }
}

// The trial packs in three shares over bytes of 0xff, this test in others over zeros.
static void packing_writes_every_byte_alike_in_any_number_of_shares(void **state) {
    (void)state;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        struct trial t = trial_new(format, 35, 1, QT_SUPERBLOCK + qt_formats[format].block);
        for (int layout = QT_PACKED; layout <= QT_EXPANDED; layout++) {
            const size_t bytes = qt_matrix_bytes(format, layout, t.m, t.k);
            for (int shares = 1; shares <= 7; shares += 6) {
                void *pack = guarded_new(bytes, GUARD_BEFORE);
                for (int share = shares - 1; share >= 0; share--)
                    qt_pack(format, layout, t.weights[QT_NATIVE], t.row_stride, t.m, t.k, pack,
                            share, shares);
                assert_memory_equal(pack, trial_weights(&t, layout), bytes);
                guarded_free(pack, bytes);
            }
        }
        trial_free(&t);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_listing_becomes_variants_for_all_that_it_takes),
        cmocka_unit_test(names_are_whole_and_unique),
        cmocka_unit_test(descriptors_are_well_formed),
        cmocka_unit_test(every_default_names_a_listing),
        cmocka_unit_test(there_is_always_a_default_and_it_is_portable_only_for_want_of_better),
        cmocka_unit_test(some_value_of_qtune_isa_allows_every_listing),
        cmocka_unit_test(packs_are_little_larger_than_the_file),
        cmocka_unit_test(packing_writes_every_byte_alike_in_any_number_of_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
