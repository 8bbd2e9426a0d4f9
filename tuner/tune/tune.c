#include "tuner/cli/output.h"

static int tune(const struct qt_options *options) {
    (void)options;
    return qt_error("tuning is not in this build");
}

const struct qt_command qt_tune_command = {
    .name = "tuning",
    .usage = "--model FILE | --all",
    .summary = "Measures kernel variants on this CPU and stores the results for llama.cpp to use.",
    .run = tune,
};
