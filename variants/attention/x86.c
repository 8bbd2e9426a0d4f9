// The instruction sets of attention on x86-64.
#include "variants/attention/listing.h"
#include "variants/permission/tiles.h"

enum { AVX2 = QT_CPU_AVX2, AVX512 = AVX2 | QT_CPU_AVX512BW };

static void drive_on_tiles(const struct qt_attention_variant *variant,
                           const struct qt_attention_problem *problem,
                           struct qt_workspace *workspace, int ith, int nth) {
    const struct qt_tile_config found = qt_borrow_tiles(QT_TMM_ROW_BYTES);
    qt_attention_drive(variant, problem, workspace, ith, nth);
    qt_restore_tiles(&found);
}

const struct qt_attention_listing qt_attention_listings[] = {
    {"amx", AVX512 | QT_CPU_AVX512BF16 | QT_CPU_AMX_BF16,
     .vector_unit = {QT_KERNEL(qt_attention_avx512bw)}, .extension = {QT_KERNEL(qt_attention_amx)},
     .tiles_only = true, .run = drive_on_tiles},
    {"avx512bf16", AVX512 | QT_CPU_AVX512BF16, .vector_unit = {QT_KERNEL(qt_attention_avx512bw)},
     .extension = {QT_KERNEL(qt_attention_avx512bf16)}},
    {"avx512vnni", AVX512 | QT_CPU_AVX512VNNI, .vector_unit = {QT_KERNEL(qt_attention_avx512bw)},
     .extension = {QT_KERNEL(qt_attention_avx512vnni)}},
    {"avx512bw", AVX512, .vector_unit = {QT_KERNEL(qt_attention_avx512bw)}},
    {"avxvnni", AVX2 | QT_CPU_AVXVNNI, .vector_unit = {QT_KERNEL(qt_attention_avx2)},
     .extension = {QT_KERNEL(qt_attention_avxvnni)}, .outdone_by = QT_CPU_AVX512VNNI},
    {"avx2", AVX2, .vector_unit = {QT_KERNEL(qt_attention_avx2)}},
    {0},
};
