// The instruction sets of attention on x86-64.
#include "variants/attention/listing.h"

enum { AVX2 = QT_CPU_AVX2, AVX512 = AVX2 | QT_CPU_AVX512BW };

const struct qt_attention_listing qt_attention_listings[] = {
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
