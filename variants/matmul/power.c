// The POWER10 variants. POWER8 and POWER9 run none of them, so there a host keeps its work.
#include "kernels/portable/portable.h"
#include "kernels/power/kernels.h"
#include "variants/matmul/listing.h"
#include "variants/matmul/peak.h"

#define PACKED QT_BIT(QT_PACKED)
#define EXPANDED QT_BIT(QT_EXPANDED)

// Panels are sized for the 32 KB first-level cache: 512 weights deep as int16, 1024 as bytes.
// clang-format off
const struct qt_matmul_listing qt_matmul_listings[] = {
    // name                    needs       kernels                                layouts        depth stack
    {"standard/mma/16x8",      QT_CPU_MMA, QT_KERNEL(qt_mma_standard),            QT_PACKED_OR_NATIVE, 1024, 4, QT_COLUMNS(4, 0)},
    {"standard/mma/16x8-dcbt", QT_CPU_MMA, QT_KERNEL(qt_mma_standard_dcbt),       PACKED,              1024, 4, QT_COLUMNS(4, 0)},
    {"standard/mma/16x8",      QT_CPU_MMA, QT_KERNEL(qt_mma_standard_expanded),   EXPANDED,            1024, 4, QT_COLUMNS(4, 0)},
    {"standard/mma/8x8",       QT_CPU_MMA, QT_KERNEL(qt_mma_standard_8x8),        PACKED,              1024, 4, QT_COLUMNS(4, 0)},
    {"pingpong/mma/16x8",      QT_CPU_MMA, QT_KERNEL(qt_mma_pingpong),            PACKED,              1024, 4, QT_COLUMNS(4, 0)},
    {"lxvp/mma/16x8",          QT_CPU_MMA, QT_KERNEL(qt_mma_lxvp),                PACKED,              1024, 4, QT_COLUMNS(4, 0)},
    {"deep/mma/16x8",          QT_CPU_MMA, QT_KERNEL(qt_mma_deep),                QT_PACKED_OR_NATIVE, 1024, 4, QT_COLUMNS(4, 0)},
    {"deep/mma/16x8-dcbt",     QT_CPU_MMA, QT_KERNEL(qt_mma_deep_dcbt),           PACKED,              1024, 4, QT_COLUMNS(4, 0)},
    {"deep/mma/16x8",          QT_CPU_MMA, QT_KERNEL(qt_mma_deep_expanded),       EXPANDED,            1024, 4, QT_COLUMNS(4, 0)},
    {"gemv/vsx/16x1",          QT_CPU_MMA, QT_KERNEL(qt_vsx_gemv1),               PACKED,                 0, 1, QT_COLUMNS(0, 2)},
    {"gemv/vsx/16x1-dcbt",     QT_CPU_MMA, QT_KERNEL(qt_vsx_gemv1_dcbt),          PACKED,                 0, 1, QT_COLUMNS(0, 2)},
    {"gemv/mma/16x1",          QT_CPU_MMA, QT_KERNEL(qt_mma_gemv1),               PACKED,                 0, 1, QT_COLUMNS(0, 2)},
    {"gemv/mma/16x1",          QT_CPU_MMA, QT_KERNEL(qt_mma_gemv1_expanded),      EXPANDED,               0, 1, QT_COLUMNS(0, 2)},
    {"gemv/mma/16x1-dcbt",     QT_CPU_MMA, QT_KERNEL(qt_mma_gemv1_expanded_dcbt), EXPANDED,               0, 1, QT_COLUMNS(0, 2)},
    {"gemv/mma/16x4",          QT_CPU_MMA, QT_KERNEL(qt_mma_gemv4),               PACKED,                 0, 1, QT_COLUMNS(2, 16)},
    {"gemv/mma/16x4",          QT_CPU_MMA, QT_KERNEL(qt_mma_gemv4_expanded),      EXPANDED,               0, 1, QT_COLUMNS(2, 16)},
    {0},
};

// What ppc-mma-kernels measured on a POWER10: below 8 columns ggml's vec_dot won, but for these.
static bool narrow_won(enum qt_format_id f) {
    return f == QT_Q1_0 || f == QT_Q2_0 || f == QT_PQ2_0;
}

static bool expanded_won(enum qt_format_id f) {
    return f == QT_TQ1_0 || f == QT_IQ1_S || f == QT_IQ1_M || f == QT_IQ2_XXS || f == QT_IQ3_XXS ||
           f == QT_IQ3_S;
}

const struct qt_matmul_default qt_matmul_defaults[] = {
    {"gemv/mma/16x1",     QT_EXPANDED, expanded_won, 1},
    {"gemv/vsx/16x1",     QT_PACKED,   narrow_won,   7},
    {QT_HANDOFF_VECDOT,   QT_PACKED,   0,            7},
    {"gemv/vsx/16x1",     QT_PACKED,   0,            1}, // these two only without a host
    {"gemv/mma/16x4",     QT_PACKED,   0,            7},
    {"deep/mma/16x8",     QT_PACKED,   0,            0},
    {"standard/mma/16x8", QT_PACKED,   0,            0},

    {"gemv/mma/16x4",     QT_EXPANDED, 0,            7},
    {"deep/mma/16x8",     QT_EXPANDED, 0,            0},
    {"standard/mma/16x8", QT_EXPANDED, 0,            0},

    {QT_HANDOFF_VECDOT,   QT_NATIVE,   0,            7},
    {"deep/mma/16x8",     QT_NATIVE,   0,            0},
    {"standard/mma/16x8", QT_NATIVE,   0,            0},
    {0},
};
// clang-format on

int64_t qt_matmul_peak_loop(uint32_t allowed) {
    if (allowed & qt_cpu_features() & QT_CPU_MMA)
        return qt_mma_peak(1 << 19);
    return qt_portable_peak(1 << 15);
}
