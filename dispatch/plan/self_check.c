#include "dispatch/plan/self_check.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "variants/permission/permission.h"
#include "variants/threads/workspace.h"

enum { ALIGNMENT = 64 };

static struct qt_error failure; // "" if the check has passed

static void *allocate(size_t bytes) {
    return aligned_alloc(ALIGNMENT, QT_DIV_UP(bytes, ALIGNMENT) * ALIGNMENT);
}

static bool lacks_memory(void) {
    return qt_fail(&failure, "there was no memory for its self-check");
}

static bool is_checked(const struct qt_candidate *variant, int format) {
    return variant->features & QT_CPU_ON_REQUEST && variant->formats[format];
}

// Of the cases of `qtune verify`, that with the most columns of random input fills the most tiles.
static struct qt_check widest_check(const struct qt_operation *operation, int format) {
    struct qt_check checks[QT_MAX_CHECKS], widest = {0};
    for (int i = 0, count = operation->list_checks(format, checks); i < count; i++)
        if (!checks[i].one_hot && checks[i].n > widest.n)
            widest = checks[i];
    return widest;
}

// The reference is slow, so only a diagonal is compared. It meets every row and every column.
struct trial {
    struct qt_operands operands;
    int64_t rows, samples;
    struct qt_expected *expected;
    struct qt_workspace *workspace;
};

static bool run(const struct trial *t, const struct qt_candidate *variant) {
    struct qt_operands operands = t->operands;
    const struct qt_shape *shape = &operands.shape;
    const struct qt_operation *operation = shape->operation;
    if (!operation->reserve(variant, shape, operands.n, t->workspace, 1))
        return lacks_memory();
    void *pack = NULL;
    if (variant->hold != QT_HOLD_NATIVE) {
        pack = allocate(operation->stored_bytes(shape, variant->hold));
        if (!pack)
            return lacks_memory();
        operation->pack(shape, variant->hold, operands.stored, pack, 0, 1);
        operands.stored = pack;
    }
    memset(operands.output, 0xff, t->rows * operands.n * sizeof(float)); // NaNs
    operation->run(variant, &operands, t->workspace, 0, 1);
    free(pack);
    return true;
}

static bool is_right(const struct trial *t, const struct qt_candidate *variant) {
    for (int64_t i = 0; i < t->samples; i++) {
        const float output = t->operands.output[i % t->operands.n * t->rows + i % t->rows];
        if (!(fabs(output - t->expected[i].value) <= t->expected[i].tolerance))
            return qt_fail(&failure, "%s gave a wrong result on %s in its self-check",
                           variant->name, qt_format_name(&t->operands.shape));
    }
    return true;
}

static bool check_format(const struct qt_operation *operation, int format) {
    const struct qt_check check = widest_check(operation, format);
    const struct qt_shape *shape = &check.shape;
    const int64_t rows = operation->output_rows(shape), samples = QT_MAX(rows, check.n);
    void *stored = allocate(operation->stored_bytes(shape, QT_HOLD_NATIVE));
    void *input = allocate(operation->input_bytes(shape, check.n));
    const struct trial t = {
        {*shape, check.n, stored, input, .output = allocate(rows * check.n * sizeof(float))},
        rows,
        samples,
        allocate(samples * sizeof *t.expected),
        qt_workspace_new()};
    bool ok = stored && input && t.operands.output && t.expected && t.workspace;
    if (ok) {
        operation->make_stored(shape, stored);
        operation->make_input(shape, check.n, false, input);
        for (int64_t i = 0; i < samples; i++)
            t.expected[i] = operation->reference(&t.operands, i % rows, i % check.n);
    } else {
        lacks_memory();
    }
    const struct qt_candidate *variant;
    for (int i = 0; ok && (variant = operation->candidate_at(i)); i++)
        ok = !is_checked(variant, format) || (run(&t, variant) && is_right(&t, variant));
    qt_workspace_free(t.workspace);
    free(t.expected);
    free(t.operands.output);
    free(input);
    free(stored);
    return ok;
}

static bool needs_check(const struct qt_operation *operation, int format) {
    const struct qt_candidate *variant;
    for (int i = 0; (variant = operation->candidate_at(i)); i++)
        if (is_checked(variant, format))
            return true;
    return false;
}

static void check_all(void) {
    QT_EACH_OPERATION (operation)
        for (int format = 0; format < operation->format_count; format++)
            if (needs_check(operation, format) && !check_format(operation, format))
                return;
}

struct qt_withheld qt_find_withheld(const struct qt_settings *settings) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const uint32_t wanted = settings->allowed & QT_CPU_ON_REQUEST;
    if (!wanted)
        return (struct qt_withheld){0};
    if (settings->may_request)
        qt_request_features();
    if (qt_why_refused())
        return (struct qt_withheld){wanted, true, qt_why_refused()};
    if (!qt_granted_features())
        return (struct qt_withheld){wanted, false,
                                    "this program has not asked Linux for it; with QTUNE_ISA=amx, "
                                    "qtune does"};
    pthread_once(&once, check_all);
    return *failure.text ? (struct qt_withheld){wanted, true, failure.text}
                         : (struct qt_withheld){0};
}
