#include "dispatch/plan/workload.h"

#include <math.h>

static const struct {
    const char *name;
    int generated_tokens;
} workloads[QT_WORKLOAD_COUNT] = {
    [QT_BALANCED] = {"balanced", 128},
    [QT_PROMPT] = {"prompt", 8},
    [QT_GENERATE] = {"generate", 2048},
};

const char *qt_workload_name(enum qt_workload workload) {
    return workloads[workload].name;
}

double qt_token_share(const struct qt_shape *shape) {
    return shape->operation->token_share ? shape->operation->token_share(shape) : 1;
}

int qt_prompt_n(double token_share) {
    return (int)ceil(QT_PROMPT_TOKENS * token_share);
}

double qt_generated_runs(enum qt_workload workload, const struct qt_shape *shape) {
    return workloads[workload].generated_tokens * qt_token_share(shape);
}
