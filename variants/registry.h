// The registry as the table of defaults sees it.
#pragma once

#include "variants/catalog.h"

// The variant that a listing became for this layout and format, or NULL if none applies.
const struct qt_variant *qt_variant_listed(const char *listing, enum qt_layout layout,
                                           enum qt_format_id format, uint32_t allowed);
