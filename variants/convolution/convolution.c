// The convolution's driver, and its reference.
#include "variants/convolution/convolution.h"

#include <math.h>

#include "variants/threads/team.h"

static const struct qt_convolution_kernel *const kernels[] = {QT_FOR_UNITS(qt_convolution_kernel)};

static struct qt_convolution_job job_at(const struct qt_convolution_problem *p, int64_t sequence,
                                        int64_t channel) {
    struct qt_convolution_job job = p->first;
    const int64_t window = sequence * job.channels + channel;
    job.constants += p->is_join ? window * (job.taps - 1) : channel * job.taps;
    job.windows += window * (job.taps - 1 + job.n);
    job.tokens += sequence * p->token_sequence_stride + channel;
    job.channels = (int)QT_MIN(job.channels - channel, QT_CONVOLUTION_CHANNELS);
    return job;
}

// Few tokens are so little work that each thread takes its share in one piece.
void qt_convolution_drive(const struct qt_unit_variant *variant,
                          const struct qt_convolution_problem *p, struct qt_workspace *workspace,
                          int ith, int nth) {
    enum { FEW_TOKENS = 16 };
    const struct qt_convolution_kernel *kernel = kernels[variant->unit];
    const int64_t blocks = QT_DIV_UP(p->first.channels, QT_CONVOLUTION_CHANNELS);
    const int64_t jobs = blocks * p->sequences, pieces = p->first.n <= FEW_TOKENS ? nth : jobs;
    struct qt_share share = qt_share_out(workspace, pieces, ith, nth);
    for (int64_t piece; (piece = qt_take_piece(&share)) >= 0;)
        for (int64_t i = jobs * piece / pieces; i < jobs * (piece + 1) / pieces; i++) {
            const struct qt_convolution_job job =
                job_at(p, i / blocks, i % blocks * QT_CONVOLUTION_CHANNELS);
            (p->is_join ? kernel->join : kernel->filter)(&job);
        }
    qt_leave(workspace, ith, nth, &(struct qt_leftover){0});
}

struct qt_expected qt_convolution_expected(const struct qt_convolution_problem *p, int64_t sequence,
                                           int64_t channel, int64_t position) {
    const struct qt_convolution_job job = job_at(p, sequence, channel);
    const int64_t token = position - (job.taps - 1);
    if (p->is_join)
        return (struct qt_expected){
            token < 0 ? job.constants[position] : job.tokens[token * job.token_stride], 0};
    double sum = 0, size = 0;
    for (int tap = 0; tap < job.taps; tap++) {
        const double term = (double)job.windows[position + tap] * job.constants[tap];
        sum += term;
        size += fabs(term);
    }
    return (struct qt_expected){sum, (job.taps + 1) * 0x1p-24 * size};
}

// The input is only read.
struct qt_convolution_problem qt_convolution_problem_of(const struct qt_operands *operands) {
    const int64_t *sizes = operands->shape.sizes;
    float *input = (float *)operands->input;
    return (struct qt_convolution_problem){
        .is_join = sizes[QT_IS_JOIN],
        .first = {.channels = (int)sizes[QT_CHANNELS],
                  .taps = (int)sizes[QT_TAPS],
                  .n = operands->n,
                  .constants = operands->stored,
                  .windows = sizes[QT_IS_JOIN] ? operands->output : input,
                  .tokens = sizes[QT_IS_JOIN] ? input : operands->output,
                  .token_stride = sizes[QT_CHANNELS]},
        .sequences = 1};
}
