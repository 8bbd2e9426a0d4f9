// The tile instructions do what the kernels take them to do, and fault on what the manual forbids.
// On the model this tests the model. On a CPU or an emulator it shows that the model is like them.
#include <math.h>
#include <string.h>

#include "kernels/bytes.h"
#include "kernels/x86/amx/instructions.h"
#include "tests/amx/child.h"
#include "variants/permission/permission.h"
#include "variants/random/random.h"

enum { A = QT_TMM_A, B = QT_TMM_B, ROWS = QT_TMM_ROWS, BYTES = QT_TMM_ROW_BYTES };

// Sets one byte of a good configuration, and then multiplies.
struct breach {
    const char *rule;
    size_t offset;
    uint8_t value;
    int signal;
};

#define FIELD(name) offsetof(struct qt_tile_config, name)

static void multiply_after(const void *argument) {
    const struct breach *breach = argument;
    struct qt_tile_config config;
    static const uint8_t zeros[ROWS][BYTES];
    if (strcmp(breach->rule, "permission") != 0)
        qt_request_features();
    qt_configure_tiles(BYTES, &config);
    tile_store_config(&config);
    ((uint8_t *)&config)[breach->offset] = breach->value;
    tile_load_config(&config);
    tile_load(A, zeros, BYTES);
    tile_dot_signed(0, A, B);
}

// It comes first: no other test may have asked for the permission.
static void what_the_manual_forbids_faults(void **state) {
    (void)state;
    static const struct breach breaches[] = {
        {"nothing", FIELD(palette), 1, 0},
        {"permission", FIELD(palette), 1, SIGILL},
        {"palette 0", FIELD(palette), 0, SIGILL},
        {"palette 2", FIELD(palette), 2, SIGSEGV},
        {"reserved byte", FIELD(reserved[13]), 1, SIGSEGV},
        {"a ninth tile", FIELD(rows[8]), 1, SIGSEGV},
        {"17 rows", FIELD(rows[3]), 17, SIGSEGV},
        {"68 bytes", FIELD(row_bytes[3]), 68, SIGSEGV},
        {"bytes without rows", FIELD(rows[3]), 0, SIGSEGV},
        {"start past the rows", FIELD(start_row), 16, SIGILL},
        {"part of a lane", FIELD(row_bytes[A]), 63, SIGILL},
        {"rows of C and A", FIELD(rows[A]), 15, SIGILL},
        {"width of C and B", FIELD(row_bytes[B]), 60, SIGILL},
        {"depth of A and B", FIELD(rows[B]), 8, SIGILL},
    };
    for (size_t i = 0; i < QT_COUNT(breaches); i++) {
        const int signal = signal_that_ends(multiply_after, &breaches[i]);
        if (signal != breaches[i].signal)
            fail_msg("%s: signal %d, not %d", breaches[i].rule, signal, breaches[i].signal);
    }
}

// Adds a * b twice to a tile of zeros.
static void multiply_twice(void (*dot)(int, int, int), int depth, const void *a, const void *b,
                           void *c) {
    struct qt_tile_config found;
    qt_request_features();
    qt_configure_tiles(depth, &found);
    tile_load(1, a, BYTES);
    tile_zero(1);
    tile_load(A, a, BYTES);
    tile_load(B + 1, b, BYTES);
    dot(1, A, B + 1);
    dot(1, A, B + 1);
    tile_store(1, c, BYTES);
    qt_restore_tiles(&found);
}

static void bytes_multiply_with_their_signs_at_every_depth(void **state) {
    (void)state;
    uint64_t seed = 1;
    int8_t a[ROWS][BYTES], b[ROWS][BYTES];
    for (int i = 0; i < ROWS * BYTES; i++) {
        a[i / BYTES][i % BYTES] = (int8_t)qt_random(&seed);
        b[i / BYTES][i % BYTES] = (int8_t)qt_random(&seed);
    }
    for (int depth = 4; depth <= BYTES; depth += 4) {
        int32_t of_signed[ROWS][ROWS], of_unsigned[ROWS][ROWS];
        multiply_twice(tile_dot_signed, depth, a, b, of_signed);
        multiply_twice(tile_dot_unsigned, depth, a, b, of_unsigned);
        for (int i = 0; i < ROWS * ROWS; i++) {
            const int m = i / ROWS, n = i % ROWS;
            int32_t with_signs = 0, without = 0;
            for (int k = 0; k < depth; k++) {
                with_signs += a[m][k] * b[k / 4][4 * n + k % 4];
                without += a[m][k] * (uint8_t)b[k / 4][4 * n + k % 4];
            }
            assert_int_equal(of_signed[m][n], 2 * with_signs);
            assert_int_equal(of_unsigned[m][n], 2 * without);
        }
    }
}

static double from_bf16(uint16_t bits) {
    return qt_float_from_bits((uint32_t)bits << 16);
}

static void bf16_pairs_multiply_to_float_precision_and_subnormals_count_as_zero(void **state) {
    (void)state;
    enum { DEPTH = BYTES / 2, SIGN_AND_FRACTION = 0x80ff, ONE_HALF = 0x3f00, SUBNORMAL = 0x007f };
    uint64_t seed = 2;
    uint16_t a[ROWS][DEPTH], b[ROWS][DEPTH];
    for (int i = 0; i < ROWS * DEPTH; i++) {
        a[i / DEPTH][i % DEPTH] =
            i < DEPTH ? SUBNORMAL : (qt_random(&seed) & SIGN_AND_FRACTION) | ONE_HALF;
        b[i / DEPTH][i % DEPTH] = (qt_random(&seed) & SIGN_AND_FRACTION) | ONE_HALF;
    }
    float c[ROWS][ROWS];
    multiply_twice(tile_dot_bf16, BYTES, a, b, c);
    for (int i = 0; i < ROWS * ROWS; i++) {
        const int m = i / ROWS, n = i % ROWS;
        double sum = 0, size = 0;
        for (int k = 0; m > 0 && k < DEPTH; k++) {
            const double twice = 2 * from_bf16(a[m][k]) * from_bf16(b[k / 2][2 * n + k % 2]);
            sum += twice;
            size += fabs(twice);
        }
        assert_true(fabs(c[m][n] - sum) <= DEPTH * 0x1p-24 * size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_the_manual_forbids_faults),
        cmocka_unit_test(bytes_multiply_with_their_signs_at_every_depth),
        cmocka_unit_test(bf16_pairs_multiply_to_float_precision_and_subnormals_count_as_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
