#include "variants/units/registry.h"

#include <stdio.h>
#include <string.h>

#include "variants/matmul/variant.h"
#include "variants/revision/revision.h"

#define ROW(unit, features, unused) {#unit, features},
static const struct {
    const char *name;
    uint32_t features;
} units[] = {QT_VECTOR_UNITS(ROW, )};

void qt_fill_unit_registry(struct qt_unit_registry *registry, const struct qt_unit_family *families,
                           const char *code, int format_count) {
    uint32_t better = 0;
    for (size_t unit = 0; unit < QT_COUNT(units); unit++) {
        const uint32_t features = units[unit].features;
        if (features & ~qt_cpu_features())
            continue;
        for (const struct qt_unit_family *family = families;
             family->name && registry->count < QT_MAX_UNIT_VARIANTS; family++) {
            struct qt_unit_variant *v = &registry->variants[registry->count++];
            *v = (struct qt_unit_variant){{.hold = QT_HOLD_NATIVE,
                                           .features = features,
                                           .min_n = family->min_n,
                                           .max_n = family->max_n,
                                           .outdone_by = features ? 0 : better},
                                          family,
                                          (int)unit};
            struct qt_candidate *c = &v->candidate;
            (void)snprintf(c->name, sizeof c->name, "%s/%s%s%s", family->name, units[unit].name,
                           family->parameters ? "/" : "", family->parameters ?: "");
            (void)snprintf(c->revision, sizeof c->revision, "%s", qt_revision_of(code));
            memset(c->formats, true, format_count);
        }
        better |= features;
    }
    registry->handoff =
        (struct qt_candidate){QT_HANDOFF_HOST, .is_handoff = true, .hold = QT_HOLD_NATIVE};
    memset(registry->handoff.formats, true, format_count);
}

const struct qt_candidate *qt_unit_candidate_at(const struct qt_unit_registry *registry,
                                                int index) {
    if (index < 0 || index > registry->count)
        return NULL;
    return index < registry->count ? &registry->variants[index].candidate : &registry->handoff;
}

// The portable unit is always allowed.
const struct qt_candidate *qt_unit_default(const struct qt_unit_registry *registry,
                                           const struct qt_unit_family *family, uint32_t allowed,
                                           bool has_host) {
    const struct qt_unit_variant *v = registry->variants;
    while (v->family != family || v->candidate.features & ~allowed)
        v++;
    return has_host && !v->candidate.features ? NULL : &v->candidate;
}

const char *qt_f32_name(int format) {
    (void)format;
    return qt_formats[QT_F32].name;
}

const struct qt_peak *qt_f32_peak(int format) {
    (void)format;
    return qt_matmul_operation.peak_of(QT_F32);
}
