// What follows from a descriptor, for any operation.
#include "variants/operation.h"

#include <stdio.h>
#include <string.h>

int qt_dimension_count(const struct qt_operation *operation) {
    int count = 0;
    while (count < QT_MAX_DIMENSIONS && operation->dimensions[count].name)
        count++;
    return count;
}

int qt_compare_shapes(const struct qt_shape *a, const struct qt_shape *b) {
    if (a->operation != b->operation)
        return qt_operation_index(a->operation) - qt_operation_index(b->operation);
    if (a->format != b->format)
        return a->format - b->format;
    for (int i = 0; i < QT_MAX_DIMENSIONS; i++)
        if (a->sizes[i] != b->sizes[i])
            return a->sizes[i] < b->sizes[i] ? -1 : 1;
    return 0;
}

const char *qt_format_name(const struct qt_shape *shape) {
    return shape->operation->format_name(shape->format);
}

struct qt_label qt_shape_label(const struct qt_shape *shape) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%.20s %.70s", qt_format_name(shape),
             shape->operation->label(shape).text);
    return label;
}

const struct qt_candidate *qt_candidate_named(const struct qt_operation *operation,
                                              const char *name) {
    const struct qt_candidate *candidate;
    for (int i = 0; (candidate = operation->candidate_at(i)); i++)
        if (!strcmp(candidate->name, name))
            break;
    return candidate;
}

const struct qt_candidate *qt_handoff_of(const struct qt_operation *operation, enum qt_hold hold) {
    const struct qt_candidate *candidate;
    for (int i = 0; (candidate = operation->candidate_at(i)); i++)
        if (candidate->is_handoff && candidate->hold == hold)
            break;
    return candidate;
}

const char *qt_hold_name(enum qt_hold hold) {
    static const char *const names[QT_HOLD_COUNT] = {"native", "packed", "expanded", "host"};
    return names[hold];
}
