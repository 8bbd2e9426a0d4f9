// What an architecture lists for the registry of attention.
#pragma once

#include "variants/attention/variant.h"
#include "variants/revision/revision.h"

// Fills in a qt_marked_lookup, and marks the function as QT_CODE does.
#define QT_KERNEL(lookup) lookup, #lookup

struct qt_marked_lookup {
    qt_attention_lookup *lookup;
    const char *code;
};

// An instruction set gives variants of both families, for the formats that its lookups take.
struct qt_attention_listing {
    const char *isa;
    uint32_t features;
    struct qt_marked_lookup vector_unit, extension;
    uint32_t outdone_by;
    bool tiles_only;          // the extension does nothing for `stream`
    qt_attention_run_fn *run; // for kernels that need more around them than the driver; else NULL
};

// The best comes first, as the default is the first that applies. It ends with a NULL name.
extern const struct qt_attention_listing qt_attention_listings[];
