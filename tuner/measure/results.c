#include "tuner/measure/results.h"

#include "tuner/cli/output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct qt_result *qt_results_find(const struct qt_results *results, struct qt_subject subject) {
    for (int i = 0; i < results->count; i++) {
        const struct qt_subject *other = &results->at[i].subject;
        if (other->kind == subject.kind && other->candidate == subject.candidate &&
            other->peer == subject.peer && other->streams == subject.streams &&
            other->prefetch == subject.prefetch &&
            !memcmp(&other->parameters, &subject.parameters, sizeof subject.parameters))
            return &results->at[i];
    }
    return NULL;
}

struct qt_result *qt_results_add(struct qt_results *results, struct qt_subject subject) {
    struct qt_result *result = qt_results_find(results, subject);
    if (result)
        return result;
    results->at = qt_need(reallocarray(results->at, results->count + 1, sizeof *result));
    result = &results->at[results->count++];
    *result = (struct qt_result){.subject = subject};
    return result;
}

static bool is_worth_timing(const struct qt_candidate *candidate, int format, int n,
                            uint32_t allowed) {
    return !candidate->is_handoff && qt_applies(candidate, format, allowed) &&
           !(candidate->outdone_by & allowed) && qt_is_meant_for(candidate, n);
}

// A portable variant is many times slower than any other, so it runs only where there is none.
void qt_add_variants(struct qt_results *results, const struct qt_shape *shape, int n,
                     uint32_t allowed, bool has_blas) {
    const struct qt_candidate *variant;
    bool has_vector = false, has_native_vector = false;
    for (int i = 0; (variant = shape->operation->candidate_at(i)); i++)
        if (variant->features && !variant->only_for_blas &&
            is_worth_timing(variant, shape->format, n, allowed)) {
            has_vector = true;
            has_native_vector |= variant->hold == QT_HOLD_NATIVE;
        }
    for (int i = 0; (variant = shape->operation->candidate_at(i)); i++) {
        if (variant->only_for_blas && !(has_blas && qt_blas_takes(shape)))
            continue;
        const bool needed = !(variant->hold == QT_HOLD_NATIVE ? has_native_vector : has_vector);
        if (is_worth_timing(variant, shape->format, n, allowed) && (variant->features || needed))
            qt_results_add(results, (struct qt_subject){.candidate = variant});
    }
}

void qt_add_handoffs(struct qt_results *results, const struct qt_operation *operation, int peer) {
    for (enum qt_hold hold = 0; hold < QT_HOLD_COUNT; hold++)
        if (qt_handoff_of(operation, hold))
            qt_results_add(results, (struct qt_subject){.candidate = qt_handoff_of(operation, hold),
                                                        .peer = peer});
}

void qt_add_peak_probe(struct qt_results *results, const struct qt_peak *peak, uint32_t allowed) {
    const struct qt_subject probe = {QT_KIND_PEAK, .peak = peak, .allowed = allowed};
    qt_results_add(results, probe)->kept = true;
}

// CPUs differ in which of these reads fastest.
void qt_add_read_probes(struct qt_results *results) {
    static const struct qt_subject reads[] = {
        {QT_KIND_READ, .streams = 1},
        {QT_KIND_READ, .streams = 1, .prefetch = true},
        {QT_KIND_READ, .streams = 4},
    };
    for (size_t i = 0; i < QT_COUNT(reads); i++)
        qt_results_add(results, reads[i])->kept = true;
}

double qt_probed_rate(const struct qt_results *results, enum qt_kind kind) {
    double best = 0;
    for (const struct qt_result *at = results->at; at < results->at + results->count; at++)
        if (at->subject.kind == kind && at->seconds)
            best = fmax(best, at->work / at->seconds);
    return best;
}
