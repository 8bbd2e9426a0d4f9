// The candidates of an operation whose kernels every vector unit has: each of its families on each
// unit that this CPU has, and then the handoff.
#pragma once

#include "kernels/units/units.h"
#include "variants/operation.h"

struct qt_unit_family {
    const char *name;       // the variant is "name/unit/parameters"
    const char *parameters; // or NULL
    int min_n, max_n;       // as in a candidate
    int setting;            // for the operation's own use
};

struct qt_unit_variant {
    struct qt_candidate candidate;
    const struct qt_unit_family *family;
    int unit; // in the order of QT_FOR_UNITS
};

enum { QT_MAX_UNIT_VARIANTS = 16 };

struct qt_unit_registry {
    struct qt_unit_variant variants[QT_MAX_UNIT_VARIANTS];
    int count;
    struct qt_candidate handoff;
};

// The families end with a NULL name. `code` is the function that QT_CODE marks for all of them.
void qt_fill_unit_registry(struct qt_unit_registry *registry, const struct qt_unit_family *families,
                           const char *code, int format_count);

const struct qt_candidate *qt_unit_candidate_at(const struct qt_unit_registry *registry, int index);

// The family on the best allowed unit. With `has_host`, NULL in place of a portable variant.
const struct qt_candidate *qt_unit_default(const struct qt_unit_registry *registry,
                                           const struct qt_unit_family *family, uint32_t allowed,
                                           bool has_host);

static inline const struct qt_unit_variant *qt_unit_variant_of(const struct qt_candidate *c) {
    return (const struct qt_unit_variant *)c;
}

// These two suit a descriptor whose only format is F32.
const char *qt_f32_name(int format);
const struct qt_peak *qt_f32_peak(int format);
