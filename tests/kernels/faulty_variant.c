// Linked into a qtune with --wrap=qt_matmul_variant_at: one variant then has the fault that the
// variable FAULT names, on Q4_K alone.
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "kernels/bytes.h"
#include "variants/matmul/variant.h"

const struct qt_matmul_variant *__real_qt_matmul_variant_at(int index);

static const struct qt_matmul_variant *sound;
static const char *fault;

static void multiply_wrongly(const struct qt_job *job) {
    if (strcmp(fault, "crash") == 0) {
        (void)prctl(PR_SET_DUMPABLE, 0);
        (void)raise(SIGSEGV);
    }
    sound->kernels[QT_Q4_K].multiply(job);
    if (strcmp(fault, "nan") == 0)
        job->sums[1] = NAN;
    if (strcmp(fault, "rounding") == 0) // to a half's precision
        job->sums[1] = qt_float_from_bits((qt_load32(&job->sums[1]) + 0x1000) & ~0x1fffu);
}

const struct qt_matmul_variant *__wrap_qt_matmul_variant_at(int index) {
    static struct qt_matmul_variant faulty;
    if (!sound) {
        fault = getenv("FAULT");
        sound = qt_matmul_variant_named("rowdot/portable/1x4-native");
        faulty = *sound;
        faulty.kernels[QT_Q4_K].multiply = multiply_wrongly;
    }
    const struct qt_matmul_variant *variant = __real_qt_matmul_variant_at(index);
    return fault && variant == sound ? &faulty : variant;
}
