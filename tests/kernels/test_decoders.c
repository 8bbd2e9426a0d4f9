// Holds every decoder to ggml's dequantizer, on blocks of random bytes. Weights must be equal: each
// product of scale, sub-scale and value is exact in a float, so only the min's subtraction rounds.
//
// usage: test_decoders [LIBGGML_BASE]   without the library, only what needs none
#include <ctype.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "kernels/block.h"
#include "kernels/bytes.h"
#include "kernels/formats/grids.h"
#include "tests/support/unit.h"
#include "variants/matmul/reference.h"

enum { WEIGHTS = 1024 * QT_SUPERBLOCK };

typedef void dequantizer(const void *blocks, float *out, int64_t weights);

static void *ggml;
static uint8_t blocks[2 * WEIGHTS];
static float wanted[WEIGHTS];

static void draw_blocks(enum qt_format_id format) {
    uint64_t seed = qt_formats[format].ggml_type;
    for (size_t at = 0; at < qt_row_bytes(format, WEIGHTS); at += 8)
        qt_store64(blocks + at, qt_random(&seed));
}

static bool is_same(float a, float b) {
    return a == b || (isnan(a) && isnan(b));
}

// The check itself: the first weight that qtune decodes to something other than `wanted`, or -1.
static int first_difference(enum qt_format_id format, float *got) {
    for (int start = 0; start < WEIGHTS; start += QT_SUPERBLOCK) {
        float superblock[QT_SUPERBLOCK];
        qt_dequantize(format, blocks + qt_row_bytes(format, start), QT_SUPERBLOCK, superblock);
        for (int i = 0; i < QT_SUPERBLOCK; i++) {
            *got = superblock[i];
            if (!is_same(*got, wanted[start + i]))
                return start + i;
        }
    }
    return -1;
}

static void assert_decodes_as_wanted(enum qt_format_id format) {
    float got;
    const int at = first_difference(format, &got);
    if (at >= 0)
        fail_msg("%s: weight %d of block %d is %.9g, not %.9g", qt_formats[format].name,
                 at % qt_formats[format].block, at / qt_formats[format].block, got, wanted[at]);
}

static void *from_ggml(const char *name) {
    void *symbol = dlsym(ggml, name);
    if (!symbol)
        fail_msg("%s", dlerror());
    return symbol;
}

// Fills `wanted` from ggml, or returns false if it lacks the format.
static bool ask_ggml(enum qt_format_id format) {
    const char *(*type_name)(int) = from_ggml("ggml_type_name");
    int64_t (*block)(int) = from_ggml("ggml_blck_size");
    size_t (*block_bytes)(int) = from_ggml("ggml_type_size");
    const struct qt_format *f = &qt_formats[format], *known_as = f, *q2_0 = &qt_formats[QT_Q2_0];
    // An older PrismML host has PQ2_0 under the name and id of Q2_0.
    if (dlsym(ggml, "dequantize_row_q2_0") && block(q2_0->ggml_type) != q2_0->block) {
        if (format == QT_Q2_0)
            return false;
        known_as = format == QT_PQ2_0 ? q2_0 : f;
    }
    char name[64];
    (void)snprintf(name, sizeof name, "dequantize_row_%s", known_as->name);
    for (char *c = name; *c; c++)
        *c = *c == 'K' ? 'K' : (char)tolower(*c);
    dequantizer *dequantize = dlsym(ggml, name);
    if (!dequantize)
        return false;
    assert_int_equal(strcasecmp(type_name(known_as->ggml_type), known_as->name), 0);
    assert_int_equal(block(known_as->ggml_type), f->block);
    assert_int_equal(block_bytes(known_as->ggml_type), f->block_bytes);
    draw_blocks(format);
    dequantize(blocks, wanted, WEIGHTS);
    return true;
}

static void every_decoder_matches_ggml(void **state) {
    (void)state;
    int matched = 0, lacking = 0;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        if (ask_ggml(format)) {
            assert_decodes_as_wanted(format);
            matched++;
        } else {
            print_message("this ggml lacks %s\n", qt_formats[format].name);
            lacking += format != QT_Q2_0 && format != QT_PQ2_0;
        }
    }
    if (ask_ggml(QT_F8_E4M3)) // from version 1.0 on
        assert_decodes_as_wanted(QT_F8_E4M3);
    print_message("%d formats match\n", matched);
    if (lacking)
        skip();
}

static void every_half_matches_ggml(void **state) {
    (void)state;
    float (*to_float)(uint16_t) = from_ggml("ggml_fp16_to_fp32");
    for (int bits = 0; bits <= UINT16_MAX; bits++)
        if (!is_same(qt_half_to_float(bits), to_float(bits)))
            fail_msg("half 0x%04x is %g, not %g", bits, qt_half_to_float(bits), to_float(bits));
}

static void bf16_is_read_and_rounded_as_ggml_does(void **state) {
    (void)state;
    dequantizer *to_floats = from_ggml("ggml_bf16_to_fp32_row");
    void (*from_floats)(const float *, void *, int64_t) = from_ggml("ggml_fp32_to_bf16_row_ref");
    draw_blocks(QT_BF16);
    to_floats(blocks, wanted, WEIGHTS);
    assert_decodes_as_wanted(QT_BF16);
    for (uint32_t i = 0; i < WEIGHTS; i++) {
        static const uint32_t endings[] = {0x7fff, 0x8000, 0x8001, 0xffff};
        const float x = qt_float_from_bits(i / 4 << 16 | endings[i % 4]);
        uint16_t bits;
        from_floats(&x, &bits, 1);
        assert_true(is_same(qt_round_to_bf16(x), qt_float_from_bits((uint32_t)bits << 16)));
    }
}

static void f8_e4m3_matches_its_definition(void **state) {
    (void)state;
    draw_blocks(QT_F8_E4M3);
    for (int i = 0; i < WEIGHTS; i++) {
        const int exponent = blocks[i] >> 3 & 15;
        const float fraction = (float)(blocks[i] & 7) / 8;
        const float size = exponent ? ldexpf(1 + fraction, exponent - 7) : ldexpf(fraction, -6);
        wanted[i] = size > 448 ? NAN : blocks[i] >> 7 ? -size : size;
    }
    assert_decodes_as_wanted(QT_F8_E4M3);
}

// So the check reaches every entry. This program's copy of the grids is writable.
static void corrupting_any_grid_entry_fails_the_check(void **state) {
    (void)state;
#define GRID(format, table)                                                                        \
    { format, QT_COUNT(table), sizeof *(table), table }
    const struct {
        enum qt_format_id format;
        int entries, width;
        const void *table;
    } grids[] = {GRID(QT_IQ1_S, qt_grid_iq1),       GRID(QT_IQ1_M, qt_grid_iq1),
                 GRID(QT_IQ2_XXS, qt_grid_iq2_xxs), GRID(QT_IQ2_XS, qt_grid_iq2_xs),
                 GRID(QT_IQ2_S, qt_grid_iq2_s),     GRID(QT_IQ3_XXS, qt_grid_iq3_xxs),
                 GRID(QT_IQ3_S, qt_grid_iq3_s)};
    for (size_t g = 0; g < QT_COUNT(grids); g++) {
        const enum qt_format_id format = grids[g].format;
        assert_true(ask_ggml(format));
        assert_decodes_as_wanted(format);
        for (int entry = 0; entry < grids[g].entries; entry++) {
            volatile uint8_t *code =
                (uint8_t *)grids[g].table + entry * grids[g].width + entry % grids[g].width;
            float got;
            *code ^= 1;
            const bool caught = first_difference(format, &got) >= 0;
            *code ^= 1;
            if (!caught)
                fail_msg("%s: no block reaches grid entry %d", qt_formats[format].name, entry);
        }
    }
}

// A block is a half d, then four codes a byte from the low bits up; a weight is d * (code - 1).
static void q2_0_and_pq2_0_match_their_definition(void **state) {
    (void)state;
    const int definitions[][3] = {{QT_Q2_0, 64, 18}, {QT_PQ2_0, 128, 34}};
    for (size_t d = 0; d < QT_COUNT(definitions); d++) {
        const int format = definitions[d][0], weights = definitions[d][1];
        draw_blocks(format);
        for (int i = 0; i < WEIGHTS; i++) {
            const uint8_t *block = blocks + i / weights * definitions[d][2];
            const int code = block[2 + i % weights / 4] >> 2 * (i % 4) & 3;
            wanted[i] = qt_half_to_float(qt_load16(block)) * (float)(code - 1);
        }
        assert_decodes_as_wanted(format);
    }
}

// The fields that kernels size their integers by, against what the blocks hold.
static void the_blocks_reach_the_limits_in_the_format_table_and_no_further(void **state) {
    (void)state;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        const struct qt_format *f = &qt_formats[format];
        int least = 0, largest = 0, largest_sub = 0, least_sub = 0, byte_scales = 0;
        bool seen[256] = {false};
        draw_blocks(format);
        for (int start = 0; start < WEIGHTS; start += QT_SUPERBLOCK) {
            struct qt_block block;
            qt_decode(format, blocks + qt_row_bytes(format, start), QT_SUPERBLOCK, &block);
            for (int i = 0; i < QT_SUPERBLOCK; i++) {
                assert_true(block.codes[i] < 1 << f->code_bits);
                least = QT_MIN(least, qt_value(f, block.codes[i]));
                largest = QT_MAX(largest, abs(qt_value(f, block.codes[i])));
            }
            for (int g = 0; f->group && g < QT_SUPERBLOCK / f->group; g++) {
                least_sub = QT_MIN(least_sub, block.sub[g]);
                largest_sub = QT_MAX(largest_sub, abs(block.sub[g]));
            }
            for (int s = 0; f->scale_type != QT_SCALE_F16 && s < QT_SUPERBLOCK / f->span; s++) {
                byte_scales += !seen[block.scale[s]];
                seen[block.scale[s]] = true;
            }
        }
        assert_int_equal(-least, f->offset);
        assert_int_equal(largest, f->max_value);
        assert_int_equal(largest_sub, f->max_sub);
        assert_int_equal(least_sub < 0, f->signed_sub);
        if (f->scale_type != QT_SCALE_F16)
            assert_int_equal(byte_scales, f->scale_type == QT_SCALE_E8M0 ? 256 : 128);
    }
}

// A build for another architecture has no ggml to ask. These are digests of the weights that
// matched it.
static const uint32_t digests[QT_QUANTIZED_COUNT] = {
    [QT_Q1_0] = 0x7f21a69a,   [QT_Q2_0] = 0x4f0b59ca,    [QT_PQ2_0] = 0x3eba5d06,
    [QT_TQ1_0] = 0xf57ff418,  [QT_TQ2_0] = 0xdae52318,   [QT_IQ1_S] = 0xf1d0434e,
    [QT_IQ1_M] = 0x831daab8,  [QT_IQ2_XXS] = 0xa74bdd85, [QT_IQ2_XS] = 0xbffaaf5f,
    [QT_IQ2_S] = 0xca4a85de,  [QT_IQ3_XXS] = 0xca205e50, [QT_IQ3_S] = 0xcdb371b1,
    [QT_Q2_K] = 0x37954fa1,   [QT_Q3_K] = 0x1963bcfb,    [QT_Q4_K] = 0xd892639b,
    [QT_Q5_K] = 0xc3225ca7,   [QT_Q6_K] = 0x1e2ca411,    [QT_IQ4_NL] = 0x7e335091,
    [QT_IQ4_XS] = 0x761719a7, [QT_MXFP4] = 0xbf40f9ab,   [QT_NVFP4] = 0x5c1a634c,
    [QT_Q4_0] = 0xd658586d,   [QT_Q4_1] = 0x78dd9e53,    [QT_Q5_0] = 0x174d7f07,
    [QT_Q5_1] = 0xeba72bd9,   [QT_Q8_0] = 0xa2deea1a,
};

static void every_architecture_decodes_the_same_weights(void **state) {
    (void)state;
    int different = 0;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        draw_blocks(format);
        qt_dequantize(format, blocks, WEIGHTS, wanted);
        uint64_t digest = 0;
        for (int i = 0; i < WEIGHTS; i++) {
            digest ^= isnan(wanted[i]) ? 1 : qt_load32(&wanted[i]);
            digest = qt_random(&digest);
        }
        if ((uint32_t)digest != digests[format]) {
            print_error("found [QT_%s] = 0x%08" PRIx32 ",\n", qt_formats[format].name,
                        (uint32_t)digest);
            different++;
        }
    }
    assert_int_equal(different, 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest alone[] = {
        cmocka_unit_test(q2_0_and_pq2_0_match_their_definition),
        cmocka_unit_test(f8_e4m3_matches_its_definition),
        cmocka_unit_test(the_blocks_reach_the_limits_in_the_format_table_and_no_further),
        cmocka_unit_test(every_architecture_decodes_the_same_weights),
    };
    const struct CMUnitTest with_ggml[] = {
        cmocka_unit_test(every_decoder_matches_ggml),
        cmocka_unit_test(every_half_matches_ggml),
        cmocka_unit_test(bf16_is_read_and_rounded_as_ggml_does),
        cmocka_unit_test(corrupting_any_grid_entry_fails_the_check),
    };
    const int failed = cmocka_run_group_tests(alone, NULL, NULL);
    if (argc < 2)
        return failed;
    ggml = dlopen(argv[1], RTLD_NOW);
    if (!ggml) {
        print_error("%s\n", dlerror());
        return 1;
    }
    return failed + cmocka_run_group_tests(with_ggml, NULL, NULL);
}
