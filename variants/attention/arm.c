// The instruction sets of attention on AArch64.
#include "variants/attention/listing.h"

const struct qt_attention_listing qt_attention_listings[] = {
    {"sdot", QT_CPU_NEON | QT_CPU_SDOT, .vector_unit = {QT_KERNEL(qt_attention_neon)},
     .extension = {QT_KERNEL(qt_attention_sdot)}},
    {"neon", QT_CPU_NEON, .vector_unit = {QT_KERNEL(qt_attention_neon)}},
    {0},
};
