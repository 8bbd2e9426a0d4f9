#include "tests/kernels/selection.h"

#include <fnmatch.h>

#include "variants/matmul/listing.h"

static const char *variant_pattern = "*", *format_pattern = "*";

static bool floating_point;

void select_floating_point(void) {
    floating_point = true;
}

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

const struct qt_matmul_variant *next_variant(enum qt_format_id format, int *index) {
    for (const struct qt_matmul_variant *v; (v = qt_matmul_variant_at((*index)++));)
        if (qt_matmul_variant_applies(v, format, ~0u) &&
            (qt_formats[format].is_float || v->candidate.precise) == floating_point &&
            matches(variant_pattern, v->candidate.name))
            return v;
    return NULL;
}

int next_format(int format) {
    while (++format < QT_FORMAT_COUNT)
        if (matches(format_pattern, qt_formats[format].name) && next_variant(format, &(int){0}))
            return format;
    return -1;
}

static void print_left_out(void) {
    uint32_t needed = 0;
    for (const struct qt_matmul_listing *listing = floating_point ? qt_float_listings
                                                                  : qt_matmul_listings;
         listing->name; listing++)
        needed |= listing->features;
    const uint32_t missing = needed & ~qt_cpu_features();
    if (!missing)
        print_message("This CPU runs every instruction set of its architecture.\n");
    for (int bit = 0; bit < 32; bit++)
        if (missing & QT_BIT(bit))
            print_message("Left out, as this CPU lacks it: every variant that needs %s.\n",
                          qt_feature_name(QT_BIT(bit)));
}

bool select_from_arguments(int argc, char **argv, const struct CMUnitTest *tests, size_t count) {
    if (argc > 1)
        variant_pattern = argv[1];
    if (argc > 2)
        format_pattern = argv[2];
    const char *test_pattern = argc > 3 ? argv[3] : "*";
    cmocka_set_test_filter(test_pattern);
    // cmocka passes a run of no tests.
    bool any_test = false;
    for (size_t i = 0; i < count; i++)
        any_test |= fnmatch(test_pattern, tests[i].name, 0) == 0;
    if (!any_test) {
        print_error("No test matches %s.\n", test_pattern);
        return false;
    }
    int pairs = 0;
    for (int format = -1; (format = next_format(format)) >= 0;)
        for (int i = 0; next_variant(format, &i);)
            pairs++;
    print_message("%d pairs of variant and format are selected.\n", pairs);
    print_left_out();
    return pairs > 0;
}
