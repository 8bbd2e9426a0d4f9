// Finds the descriptors of the table of operations.
#include "variants/operations.h"

#include "variants/operation.h"

#include <strings.h>

#define DECLARE(name) extern const struct qt_operation qt_##name##_operation;
#define LIST(name) &qt_##name##_operation,

QT_OPERATIONS(DECLARE)

static const struct qt_operation *const operations[] = {QT_OPERATIONS(LIST) NULL};
_Static_assert(QT_COUNT(operations) - 1 <= QT_MAX_OPERATIONS, "raise QT_MAX_OPERATIONS");

const struct qt_operation *qt_operation_at(int index) {
    return index >= 0 && (size_t)index < QT_COUNT(operations) ? operations[index] : NULL;
}

int qt_operation_index(const struct qt_operation *operation) {
    int index = 0;
    while (operations[index] && operations[index] != operation)
        index++;
    return index;
}

const struct qt_operation *qt_operation_named(const char *name) {
    QT_EACH_OPERATION (operation)
        if (!strcasecmp(name, operation->name))
            return operation;
    return NULL;
}
