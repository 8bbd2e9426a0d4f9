// The AArch64 variants and their untuned defaults.
#include "kernels/arm/arm.h"
#include "variants/matmul/listing.h"
#include "variants/matmul/peak.h"

enum {
    NEON = QT_CPU_NEON,
    SDOT = NEON | QT_CPU_SDOT,
    I8MM = NEON | QT_CPU_I8MM,
    SVE = NEON | QT_CPU_SVE,
    SVE_I8MM = SVE | QT_CPU_SVE_I8MM,
};

#define GEMV(min, max) QT_BIT(QT_PACKED), .stack = 4, QT_COLUMNS(min, max)
// Two panels and a tile of columns share the first-level cache: 32 KiB without SDOT, else 64 KiB.
#define SMALL_PANELS .depth = 512, .stack = 2, .min_columns = 2
#define PANELS .depth = 1024, .stack = 2, .min_columns = 2

const struct qt_matmul_listing qt_matmul_listings[] = {
    {"gemv/neon/16x1", NEON, QT_KERNEL(qt_gemv_neon_16x1), GEMV(0, 2)},
    {"gemv/neon/16x4", NEON, QT_KERNEL(qt_gemv_neon_16x4), GEMV(2, 16)},
    {"standard/neon/8x4", NEON, QT_KERNEL(qt_standard_neon_8x4), QT_PACKED_OR_NATIVE, SMALL_PANELS},
    {"deep/neon/8x4", NEON, QT_KERNEL(qt_deep_neon_8x4), QT_BIT(QT_PACKED), SMALL_PANELS},

    {"gemv/sdot/16x1", SDOT, QT_KERNEL(qt_gemv_sdot_16x1), GEMV(0, 2)},
    {"splitk/sdot/16x1k512", SDOT, QT_KERNEL(qt_gemv_sdot_16x1), GEMV(0, 1), .depth = 512},
    {"gemv/sdot/16x4", SDOT, QT_KERNEL(qt_gemv_sdot_16x4), GEMV(2, 32)},
    {"standard/sdot/4x12", SDOT, QT_KERNEL(qt_standard_sdot_4x12), QT_PACKED_OR_NATIVE, PANELS},
    {"standard/sdot/4x16", SDOT, QT_KERNEL(qt_standard_sdot_4x16), QT_BIT(QT_PACKED), PANELS},
    {"standard/sdot/8x4", SDOT, QT_KERNEL(qt_standard_sdot_8x4), QT_PACKED_OR_NATIVE, PANELS},
    {"deep/sdot/4x12", SDOT, QT_KERNEL(qt_deep_sdot_4x12), QT_PACKED_OR_NATIVE, PANELS},
    {"deep/sdot/4x16", SDOT, QT_KERNEL(qt_deep_sdot_4x16), QT_BIT(QT_PACKED), PANELS},

    {"standard/i8mm/8x6", I8MM, QT_KERNEL(qt_standard_i8mm_8x6), QT_PACKED_OR_NATIVE, PANELS},
    {"standard/i8mm/8x4", I8MM, QT_KERNEL(qt_standard_i8mm_8x4), QT_BIT(QT_PACKED), PANELS},
    {"deep/i8mm/8x6", I8MM, QT_KERNEL(qt_deep_i8mm_8x6), QT_PACKED_OR_NATIVE, PANELS},
    {"deep/i8mm/8x8", I8MM, QT_KERNEL(qt_deep_i8mm_8x8), QT_BIT(QT_PACKED), PANELS},

    {"standard/sve/4x12", SVE, QT_KERNEL(qt_standard_sve_4x12), QT_PACKED_OR_NATIVE, PANELS},
    {"deep/sve/4x12", SVE, QT_KERNEL(qt_deep_sve_4x12), QT_BIT(QT_PACKED), PANELS},
    {"standard/sve-i8mm/4x12", SVE_I8MM, QT_KERNEL(qt_standard_sve_i8mm_4x12), QT_BIT(QT_PACKED),
     PANELS},
    {"deep/sve-i8mm/4x12", SVE_I8MM, QT_KERNEL(qt_deep_sve_i8mm_4x12), QT_BIT(QT_PACKED), PANELS},
    {0},
};

// Without I8MM, `deep` is modelled to win only where the sub-scales fold into the weights.
static bool folds(enum qt_format_id format) {
    return format == QT_TQ1_0 || format == QT_TQ2_0 || format == QT_Q2_K || format == QT_Q3_K;
}

const struct qt_matmul_default qt_matmul_defaults[] = {
    {"gemv/sdot/16x1", QT_PACKED, 0, 1},
    {"gemv/sdot/16x4", QT_PACKED, 0, 8},
    {"deep/i8mm/8x6", QT_PACKED, 0, 0},
    {"standard/i8mm/8x6", QT_PACKED, 0, 0},
    {"gemv/sdot/16x4", QT_PACKED, 0, 20}, // until two tiles of 12 columns are nearly full
    {"deep/sdot/4x12", QT_PACKED, folds, 0},
    {"standard/sdot/4x12", QT_PACKED, 0, 0},
    {"gemv/neon/16x1", QT_PACKED, 0, 1},
    {"gemv/neon/16x4", QT_PACKED, 0, 8},
    {"standard/sve/4x12", QT_PACKED, 0, 0},
    {"standard/neon/8x4", QT_PACKED, 0, 0},

    {QT_HANDOFF_VECDOT, QT_NATIVE, 0, 8},
    {"deep/i8mm/8x6", QT_NATIVE, 0, 0},
    {"standard/i8mm/8x6", QT_NATIVE, 0, 0},
    {"standard/sdot/8x4", QT_NATIVE, 0, 8},
    {"deep/sdot/4x12", QT_NATIVE, folds, 0},
    {"standard/sdot/4x12", QT_NATIVE, 0, 0},
    {"standard/sve/4x12", QT_NATIVE, 0, 0},
    {"standard/neon/8x4", QT_NATIVE, 0, 0},
    {0},
};

int64_t qt_matmul_peak_loop(uint32_t allowed) {
    const uint32_t usable = allowed & qt_cpu_features();
    const int rounds = 1 << 17;
    if ((usable & I8MM) == I8MM) // no core has more SVE width than NEON width beside I8MM
        return qt_peak_i8mm(rounds);
    if ((usable & SVE) == SVE)
        return qt_peak_sve(rounds);
    return (usable & SDOT) == SDOT ? qt_peak_sdot(rounds) : qt_peak_neon(rounds);
}
