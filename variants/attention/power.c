// The instruction sets of attention on ppc64le. POWER8 cannot convert halves, and runs neither.
#include "variants/attention/listing.h"

enum { VSX = QT_CPU_VSX | QT_CPU_POWER9 };

const struct qt_attention_listing qt_attention_listings[] = {
    {"mma", VSX | QT_CPU_MMA, .vector_unit = {QT_KERNEL(qt_attention_vsx)},
     .extension = {QT_KERNEL(qt_attention_mma)}, .tiles_only = true},
    {"vsx", VSX, .vector_unit = {QT_KERNEL(qt_attention_vsx)}},
    {0},
};
