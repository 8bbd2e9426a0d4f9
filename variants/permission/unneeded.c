// Arm and POWER have no feature that a process must ask for.
#include "variants/permission/permission.h"

#include <stddef.h>

uint32_t qt_granted_features(void) {
    return 0;
}

void qt_request_features(void) {
}

const char *qt_why_refused(void) {
    return NULL;
}
