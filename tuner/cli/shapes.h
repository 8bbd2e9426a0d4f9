// Shapes in lines and in JSON.
//
// The first operation was once the only one. So its labels do not name it, and its part of a report
// in JSON stands at the top level. Every other operation's part stands under `operations.NAME`.
#pragma once

#include "variants/operation.h"

#include <jansson.h>

struct qt_label qt_format_title(const struct qt_operation *operation, int format); // "Q4_K"
struct qt_label qt_shape_title(const struct qt_shape *shape); // "Q4_K 768x3072 experts"

// An object with the shape's sizes by name, and then the fields of `rest`, which it takes.
json_t *qt_sizes_json(const struct qt_shape *shape, json_t *rest);
json_t *qt_shape_json(const struct qt_shape *shape, json_t *rest); // with "format" before them

// These make what is missing. The report owns the results.
json_t *qt_json_part(json_t *report, const struct qt_operation *operation);
json_t *qt_json_list(json_t *report, const struct qt_operation *operation, const char *name);
