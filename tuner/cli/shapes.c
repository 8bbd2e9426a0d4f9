#include "tuner/cli/shapes.h"

#include <stdio.h>

static struct qt_label titled(const struct qt_operation *operation, const char *text) {
    const bool first = qt_operation_index(operation) == 0;
    struct qt_label title;
    snprintf(title.text, sizeof title.text, "%.15s%s%.79s", first ? "" : operation->name,
             first ? "" : " ", text);
    return title;
}

struct qt_label qt_format_title(const struct qt_operation *operation, int format) {
    return titled(operation, operation->format_name(format));
}

struct qt_label qt_shape_title(const struct qt_shape *shape) {
    return titled(shape->operation, qt_shape_label(shape).text);
}

json_t *qt_sizes_json(const struct qt_shape *shape, json_t *rest) {
    json_t *object = json_object();
    for (int i = 0; i < qt_dimension_count(shape->operation); i++) {
        const struct qt_dimension *dimension = &shape->operation->dimensions[i];
        json_object_set_new(object, dimension->name,
                            dimension->is_flag ? json_boolean(shape->sizes[i])
                                               : json_integer(shape->sizes[i]));
    }
    json_object_update_new(object, rest);
    return object;
}

json_t *qt_shape_json(const struct qt_shape *shape, json_t *rest) {
    json_t *object = json_pack("{s:s}", "format", qt_format_name(shape));
    json_object_update_new(object, qt_sizes_json(shape, rest));
    return object;
}

static json_t *member(json_t *object, const char *name, json_t *(*make)(void)) {
    if (!json_object_get(object, name))
        json_object_set_new(object, name, make());
    return json_object_get(object, name);
}

json_t *qt_json_part(json_t *report, const struct qt_operation *operation) {
    if (qt_operation_index(operation) == 0)
        return report;
    return member(member(report, "operations", json_object), operation->name, json_object);
}

json_t *qt_json_list(json_t *report, const struct qt_operation *operation, const char *name) {
    return member(qt_json_part(report, operation), name, json_array);
}
