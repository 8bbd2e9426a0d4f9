// A program that knows nothing of the hook, and computes one product and one sum.
#include "tests/dispatch/rig.h"

int main(void) {
    struct rig rig;
    rig_open(&rig, 2);
    rig_product(&rig, rig_weight(&rig, QT_Q4_0, 256, 16, 1, 1), rig_input(&rig, 256, 1, 1, 1));
    rig_add(&rig,
            ggml_add(rig.context, rig_input(&rig, 4096, 1, 1, 1), rig_input(&rig, 4096, 1, 1, 1)));
    rig_compute(&rig);
    rig_close(&rig);
    return 0;
}
