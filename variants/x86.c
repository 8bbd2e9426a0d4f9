// The x86-64 variants and their untuned defaults.
#include "kernels/portable/portable.h"
#include "variants/catalog.h"
#include "variants/peak.h"

const struct qt_listing qt_listings[] = {{0}};
const struct qt_default qt_defaults[] = {{0}};

int64_t qt_peak_loop(uint32_t allowed) {
    (void)allowed;
    return qt_portable_peak(1 << 15);
}
