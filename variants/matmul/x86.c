// The x86-64 variants and their untuned defaults.
#include "kernels/x86/x86.h"
#include "kernels/portable/portable.h"
#include "kernels/x86/amx/amx.h"
#include "variants/matmul/amx.h"
#include "variants/matmul/listing.h"
#include "variants/matmul/peak.h"
#include "variants/permission/permission.h"

enum {
    AVX2 = QT_CPU_AVX2,
    AVXVNNI = AVX2 | QT_CPU_AVXVNNI,
    AVX512BW = AVX2 | QT_CPU_AVX512BW,
    AVX512 = AVX512BW | QT_CPU_AVX512VNNI,
    AVX512_GFNI = AVX512 | QT_CPU_GFNI,
    AMX = AVX512 | QT_CPU_AMX_INT8,
};

#define PACKED QT_BIT(QT_PACKED)
#define EITHER QT_PACKED_OR_NATIVE
#define GEMV(min, max) PACKED, .stack = 8, QT_COLUMNS(min, max)
#define SPLIT_K GEMV(0, 1), .depth = 512
// A short panel stays in the first-level cache, which pays while unpacking counts. Long ones
// stream from the second, and save passes over the sums.
#define SHORT(layouts) layouts, .depth = 512, .stack = 1, .min_columns = 8
#define LONG(layouts, depth_, stack_)                                                              \
    layouts, .depth = (depth_), .stack = (stack_), .min_columns = 32
// Tiles use activations up faster than the third-level cache delivers them, so a stack is tall.
#define TALL(tiles, layouts, depth_, stack_)                                                       \
    layouts, .depth = (depth_), .stack = (stack_), .min_columns = 8, .run = qt_drive_##tiles##_tiles
#define BEFORE_VNNI .outdone_by = QT_CPU_AVX512VNNI

const struct qt_matmul_listing qt_matmul_listings[] = {
    {"gemv/avx2/16x1", AVX2, QT_KERNEL(qt_gemv_avx2_16x1), GEMV(0, 2)},
    {"streams/avx2/16x1s2", AVX2, QT_KERNEL(qt_gemv_avx2_16x1), GEMV(0, 1), .streams = 2},
    {"splitk/avx2/16x1k512", AVX2, QT_KERNEL(qt_gemv_avx2_16x1), SPLIT_K},
    {"gemv/avx2/16x2", AVX2, QT_KERNEL(qt_gemv_avx2_16x2), GEMV(2, 4)},
    {"gemv/avx2/16x4", AVX2, QT_KERNEL(qt_gemv_avx2_16x4), GEMV(3, 32)},
    {"standard/avx2/16x4k512", AVX2, QT_KERNEL(qt_standard_avx2_16x4), SHORT(PACKED)},
    {"standard/avx2/16x4k2048", AVX2, QT_KERNEL(qt_standard_avx2_16x4), LONG(EITHER, 2048, 4)},
    {"widened/avx2/16x4k2048", AVX2, QT_KERNEL(qt_widened_avx2_16x4), LONG(PACKED, 2048, 2)},

    {"gemv/avxvnni/16x1", AVXVNNI, QT_KERNEL(qt_gemv_avxvnni_16x1), GEMV(0, 2)},
    {"gemv/avxvnni/16x4", AVXVNNI, QT_KERNEL(qt_gemv_avxvnni_16x4), GEMV(2, 128)},
    {"standard/avxvnni/16x3k2048", AVXVNNI, QT_KERNEL(qt_standard_avxvnni_16x3),
     LONG(PACKED, 2048, 4)},
    {"standard/avxvnni/16x4k2048", AVXVNNI, QT_KERNEL(qt_standard_avxvnni_16x4),
     LONG(EITHER, 2048, 4)},
    {"deep/avxvnni/16x4k2048", AVXVNNI, QT_KERNEL(qt_deep_avxvnni_16x4), LONG(EITHER, 2048, 4)},

    {"gemv/avx512bw/16x1", AVX512BW, QT_KERNEL(qt_gemv_avx512bw_16x1), GEMV(0, 2), BEFORE_VNNI},
    {"gemv/avx512bw/16x2", AVX512BW, QT_KERNEL(qt_gemv_avx512bw_16x2), GEMV(2, 4), BEFORE_VNNI},
    {"gemv/avx512bw/16x4", AVX512BW, QT_KERNEL(qt_gemv_avx512bw_16x4), GEMV(3, 16), BEFORE_VNNI},
    {"gemv/avx512bw/16x8", AVX512BW, QT_KERNEL(qt_gemv_avx512bw_16x8), GEMV(5, 32), BEFORE_VNNI},
    {"standard/avx512bw/32x4k512", AVX512BW, QT_KERNEL(qt_standard_avx512bw_32x4), SHORT(EITHER),
     BEFORE_VNNI},
    {"standard/avx512bw/32x6k4096", AVX512BW, QT_KERNEL(qt_standard_avx512bw_32x6),
     LONG(EITHER, 4096, 2), BEFORE_VNNI},

    {"gemv/avx512vnni/16x1", AVX512, QT_KERNEL(qt_gemv_avx512vnni_16x1), GEMV(0, 2)},
    {"gemv/avx512gfni/16x1", AVX512_GFNI, QT_KERNEL(qt_gemv_avx512gfni_16x1), GEMV(0, 2)},
    {"splitk/avx512vnni/16x1k512", AVX512, QT_KERNEL(qt_gemv_avx512vnni_16x1), SPLIT_K,
     .outdone_by = QT_CPU_GFNI},
    {"splitk/avx512gfni/16x1k512", AVX512_GFNI, QT_KERNEL(qt_gemv_avx512gfni_16x1), SPLIT_K},
    {"gemv/avx512vnni/16x2", AVX512, QT_KERNEL(qt_gemv_avx512vnni_16x2), GEMV(2, 4)},
    {"gemv/avx512vnni/16x4", AVX512, QT_KERNEL(qt_gemv_avx512vnni_16x4), GEMV(3, 16)},
    {"gemv/avx512vnni/16x8", AVX512, QT_KERNEL(qt_gemv_avx512vnni_16x8), GEMV(5, 128)},
    {"gemv/avx512vnni/32x4", AVX512, QT_KERNEL(qt_gemv_avx512vnni_32x4), PACKED, .stack = 2,
     QT_COLUMNS(3, 128)},
    {"standard/avx512vnni/48x4k512", AVX512, QT_KERNEL(qt_standard_avx512vnni_48x4), SHORT(EITHER)},
    {"standard/avx512vnni/32x4k4096", AVX512, QT_KERNEL(qt_standard_avx512vnni_32x4),
     LONG(PACKED, 4096, 2)},
    {"standard/avx512vnni/32x6k1024", AVX512, QT_KERNEL(qt_standard_avx512vnni_32x6),
     LONG(PACKED, 1024, 2)},
    {"standard/avx512vnni/32x6k4096", AVX512, QT_KERNEL(qt_standard_avx512vnni_32x6),
     LONG(EITHER, 4096, 2)},
    {"deep/avx512vnni/48x4k512", AVX512, QT_KERNEL(qt_deep_avx512vnni_48x4), SHORT(PACKED)},
    {"deep/avx512vnni/32x6k4096", AVX512, QT_KERNEL(qt_deep_avx512vnni_32x6),
     LONG(EITHER, 4096, 2)},

    {"standard/amx/16x16k1024", AMX, QT_KERNEL(qt_standard_amx_16x16),
     TALL(group, PACKED, 1024, 8)},
    {"standard/amx/16x16k4096", AMX, QT_KERNEL(qt_standard_amx_16x16),
     TALL(group, EITHER, 4096, 4)},
    {"standard/amx/32x32k2048", AMX, QT_KERNEL(qt_standard_amx_32x32),
     TALL(group, EITHER, 2048, 4)},
    {"deep/amx/32x32k1024", AMX, QT_KERNEL(qt_deep_amx_32x32), TALL(whole, PACKED, 1024, 8)},
    {"deep/amx/32x32k2048", AMX, QT_KERNEL(qt_deep_amx_32x32), TALL(whole, EITHER, 2048, 4)},
    {0},
};

// The other formats take so many steps to unpack that a panel pays from fewer columns on.
static bool unpacks_quickly(enum qt_format_id f) {
    return f != QT_IQ1_M && f != QT_IQ2_XXS && f != QT_IQ2_XS && f != QT_IQ2_S && f != QT_Q3_K &&
           f != QT_Q5_0 && f != QT_Q5_1 && f != QT_Q5_K && f != QT_Q6_K;
}

static bool is_k_quant(enum qt_format_id f) {
    return f == QT_Q2_K || f == QT_Q3_K || f == QT_Q4_K || f == QT_Q5_K || f == QT_Q6_K;
}

// NVFP4's third stage fits the registers only with the narrower tile.
static bool is_nvfp4(enum qt_format_id f) {
    return f == QT_NVFP4;
}

// Measured on Zen 5, and the avx512bw rows on Skylake. The amx rows are modelled: they draw level
// with VNNI at 9 to 13 columns, and start at twice that.
const struct qt_matmul_default qt_matmul_defaults[] = {
    {"gemv/avx512gfni/16x1", QT_PACKED, 0, 1},
    {"gemv/avx512vnni/16x1", QT_PACKED, 0, 1},
    {"gemv/avx512vnni/16x2", QT_PACKED, 0, 2},
    {"gemv/avx512vnni/16x4", QT_PACKED, 0, 4},
    {"gemv/avx512vnni/16x8", QT_PACKED, 0, 8},
    {"gemv/avx512vnni/32x4", QT_PACKED, 0, 12},
    {"gemv/avx512vnni/16x8", QT_PACKED, is_k_quant, 16},
    {"gemv/avx512vnni/32x4", QT_PACKED, 0, 24},
    {"deep/amx/32x32k2048", QT_PACKED, 0, 0},
    {"standard/amx/32x32k2048", QT_PACKED, 0, 0},
    {"deep/avx512vnni/48x4k512", QT_PACKED, 0, 96},
    {"gemv/avx512vnni/32x4", QT_PACKED, unpacks_quickly, 48},
    {"standard/avx512vnni/48x4k512", QT_PACKED, 0, 96},
    {"deep/avx512vnni/32x6k4096", QT_PACKED, 0, 0},
    {"standard/avx512vnni/32x4k4096", QT_PACKED, is_nvfp4, 0},
    {"standard/avx512vnni/32x6k4096", QT_PACKED, 0, 0},
    {"gemv/avx512bw/16x1", QT_PACKED, 0, 1},
    {"gemv/avx512bw/16x2", QT_PACKED, 0, 2},
    {"gemv/avx512bw/16x4", QT_PACKED, 0, 4},
    {"gemv/avx512bw/16x8", QT_PACKED, 0, 8},
    {"standard/avx512bw/32x4k512", QT_PACKED, 0, 128},
    {"standard/avx512bw/32x6k4096", QT_PACKED, 0, 0},
    {"gemv/avxvnni/16x1", QT_PACKED, 0, 1},
    {"gemv/avxvnni/16x4", QT_PACKED, 0, 32},
    {"deep/avxvnni/16x4k2048", QT_PACKED, 0, 0},
    {"standard/avxvnni/16x4k2048", QT_PACKED, 0, 0},
    {"gemv/avx2/16x1", QT_PACKED, 0, 1},
    {"gemv/avx2/16x2", QT_PACKED, 0, 2},
    {"gemv/avx2/16x4", QT_PACKED, 0, 12},
    {"standard/avx2/16x4k512", QT_PACKED, 0, 31},
    {"widened/avx2/16x4k2048", QT_PACKED, 0, 0},
    {"standard/avx2/16x4k512", QT_PACKED, 0, 48},
    {"standard/avx2/16x4k2048", QT_PACKED, 0, 0},

    {QT_HANDOFF_VECDOT, QT_NATIVE, 0, 47}, // ggml's tiled product still wins at 32
    {"deep/amx/32x32k2048", QT_NATIVE, 0, 0},
    {"standard/amx/32x32k2048", QT_NATIVE, 0, 0},
    {"deep/avx512vnni/32x6k4096", QT_NATIVE, 0, 0},
    {"standard/avx512vnni/48x4k512", QT_NATIVE, 0, 96},
    {"standard/avx512vnni/32x6k4096", QT_NATIVE, 0, 0},
    {"standard/avx512bw/32x4k512", QT_NATIVE, 0, 128},
    {"standard/avx512bw/32x6k4096", QT_NATIVE, 0, 0},
    {"deep/avxvnni/16x4k2048", QT_NATIVE, 0, 0},
    {"standard/avxvnni/16x4k2048", QT_NATIVE, 0, 0},
    {"standard/avx2/16x4k2048", QT_NATIVE, 0, 0},
    {0},
};

int64_t qt_matmul_peak_loop(uint32_t allowed) {
    const uint32_t usable = allowed & qt_cpu_features();
    const int rounds = 1 << 19;
    if (usable & qt_granted_features() & QT_CPU_AMX_INT8)
        return qt_peak_on_tiles(qt_peak_amx);
    if ((usable & AVX512) == AVX512)
        return qt_peak_avx512vnni(rounds);
    if ((usable & AVXVNNI) == AVXVNNI)
        return qt_peak_avxvnni(rounds);
    if ((usable & AVX512BW) == AVX512BW)
        return qt_peak_avx512bw(rounds);
    return usable & AVX2 ? qt_peak_avx2(rounds) : qt_portable_peak(1 << 15);
}
