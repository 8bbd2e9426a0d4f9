// An operation as the rest of qtune sees it. Racing, storing, choosing and reporting work through
// this descriptor, and know no operation by name. docs/extending.md says how to add one.
#pragma once

#include "kernels/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// These only size arrays. Nothing that is stored or exported depends on them.
enum { QT_MAX_FORMATS = 256, QT_MAX_DIMENSIONS = 6, QT_MAX_OPERATIONS = 8, QT_MAX_CHECKS = 8 };

// All that describes one run of an operation, except its number of tokens n and its threads.
struct qt_shape {
    const struct qt_operation *operation;
    int format;                       // of the stored operand: the weights, or a cache
    int64_t sizes[QT_MAX_DIMENSIONS]; // in the order of the operation's dimensions; the rest are 0
};

// The way in which a tensor of weights is kept in memory. A candidate reads one of them. Every
// candidate of an operation without weights reads QT_HOLD_NATIVE.
enum qt_hold {
    QT_HOLD_NATIVE,   // as the model's file, or the host, has it
    QT_HOLD_PACKED,   // transcoded without loss, at about the same size
    QT_HOLD_EXPANDED, // transcoded to a byte for each weight
    QT_HOLD_HOST,     // repacked by ggml, so that qtune cannot read it
    QT_HOLD_COUNT
};

// The names of the candidates that leave a run to ggml.
#define QT_HANDOFF_HOST "handoff/host"     // llama.cpp's own path; every operation has it
#define QT_HANDOFF_VECDOT "handoff/vecdot" // ggml on weights that it has not repacked

// One way to compute an operation: a variant of qtune's own, or a handoff. An operation puts this
// first in its own struct of a variant, and converts the pointer back.
struct qt_candidate {
    char name[64];     // family/isa/parameters; no two operations share a variant's name
    char revision[48]; // changes with the variant's code; see variants/revision/revision.h
    bool is_handoff;
    enum qt_hold hold;
    bool precise;      // it multiplies activations as they are, in fp32, as BLAS does
    uint32_t features; // of the CPU, that it needs
    // A candidate is right at every n. These four only say where it is not worth timing.
    int min_n, max_n;             // a max_n of 0 is no limit
    uint32_t outdone_by;          // on a CPU with one of these features
    bool only_for_blas;           // where the host would not multiply through BLAS
    bool formats[QT_MAX_FORMATS]; // it takes every valid shape of these
};

// The distance between two shapes of one format is the sum, over their dimensions, of the weight
// times the doublings that lie between the two sizes. A flag that differs counts as one doubling.
struct qt_dimension {
    const char *name;
    float weight;
    bool is_flag;
};

// What one run reads and writes, when it is verified or timed.
struct qt_operands {
    struct qt_shape shape;
    int64_t n;
    const void *stored; // the large operand, which a small n reads from memory
    const void *input;
    float *output; // columns of output_rows floats; see qt_output_count
    bool precise;  // the candidate that runs is, and so the reference must be too
    const struct qt_parameters *parameters; // NULL: the defaults
};

// One output as the float64 reference gives it, and how far a result may be from that.
struct qt_expected {
    double value, tolerance;
};

// A small run whose every output `qtune verify` compares with the reference.
struct qt_check {
    struct qt_shape shape;
    int n, threads;
    bool one_hot; // the input is such that the outputs read the stored values back
};

struct qt_label {
    char text[96];
};

// An arithmetic that limits speed, such as "int8", and a loop that runs it back to back on the
// calling thread for about a millisecond. The loop returns its number of multiply-adds.
struct qt_peak {
    const char *name;
    int64_t (*loop)(uint32_t allowed);
};

struct qt_workspace;

struct qt_operation {
    const char *name;
    bool reads_kv_cache; // --cache-type then selects its formats, and --context its shapes

    // Its shapes. The names of formats and dimensions are stored in databases.
    int format_count;
    const char *(*format_name)(int format);
    struct qt_dimension dimensions[QT_MAX_DIMENSIONS]; // the unused ones have no name
    // NULL for a shape that can run, and otherwise `why`, filled in with what is wrong.
    const char *(*flaw)(const struct qt_shape *shape, struct qt_label *why);
    struct qt_label (*label)(const struct qt_shape *shape); // without the format
    double (*multiply_adds)(const struct qt_shape *shape, int64_t n);
    // The share of a batch's tokens that one run is taken to get. Without this function, all.
    double (*token_share)(const struct qt_shape *shape);
    // Whether a host with BLAS may give it large batches of this shape. Without this function, no.
    bool (*blas_takes)(const struct qt_shape *shape);
    const struct qt_peak *(*peak_of)(int format);

    // The variants that this CPU can run, and then the handoffs. NULL past the last. The pointers
    // stay valid.
    const struct qt_candidate *(*candidate_at)(int index);
    // The untuned choice among the variants that read `hold` and need only `allowed` features. It
    // is NULL if there is none, and also with `has_host` where ggml is expected to be faster.
    const struct qt_candidate *(*default_variant)(const struct qt_shape *shape, enum qt_hold hold,
                                                  int64_t n, uint32_t allowed, bool has_host);

    const struct qt_parameter *parameters; // that the tuner searches; NULL if it has none

    // Only an operation with weights has these three. The first gives the untuned hold, and the
    // second guesses the seconds that a pack saves in each generated token.
    enum qt_hold (*default_hold)(const struct qt_shape *shape, uint32_t allowed);
    double (*pack_saving)(const struct qt_shape *shape);
    void (*pack)(const struct qt_shape *shape, enum qt_hold hold, const void *native, void *out,
                 int ith, int nth);
    // These are optional, and for one matrix. Share `ith` of `pack` reads
    // the native bytes from its start to that of the next; `unpack` gives them all back exactly.
    size_t (*share_start)(const struct qt_shape *shape, int ith, int nth);
    bool (*can_unpack)(const struct qt_shape *shape, enum qt_hold hold);
    void (*unpack)(const struct qt_shape *shape, const void *pack, void *native);

    // Whether a ggml that was built with AMX multiplies this shape on it. Without this function,
    // no.
    bool (*ggml_has_amx_for)(const struct qt_shape *shape);

    // Its operands. What these make is the same at every call.
    size_t (*stored_bytes)(const struct qt_shape *shape, enum qt_hold hold);
    size_t (*input_bytes)(const struct qt_shape *shape, int64_t n);
    int64_t (*output_rows)(const struct qt_shape *shape);
    // Columns that follow the n of the tokens in the output, as a new state does. Without this
    // function, none.
    int64_t (*extra_columns)(const struct qt_shape *shape);
    void (*make_stored)(const struct qt_shape *shape, void *native);
    void (*make_input)(const struct qt_shape *shape, int64_t n, bool one_hot, void *input);
    // The operands' `stored` is native here.
    struct qt_expected (*reference)(const struct qt_operands *operands, int64_t row,
                                    int64_t column);
    // Fills in at most QT_MAX_CHECKS, and returns their number.
    int (*list_checks)(int format, struct qt_check *checks);
    // The part of a large shape that is timed in its place, on up to `threads` threads: about
    // `elements` of the stored operand, in at most `together` tensors that one run visits. Without
    // this function, shapes are timed whole.
    struct qt_shape (*sample)(const struct qt_shape *whole, int together, int64_t elements,
                              int threads);

    // Makes room in a workspace for a variant's runs; false without memory.
    bool (*reserve)(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                    struct qt_workspace *workspace, int threads);
    // Threads 0 to nth - 1 all call this. The output is complete once all have returned.
    void (*run)(const struct qt_candidate *variant, const struct qt_operands *operands,
                struct qt_workspace *workspace, int ith, int nth);
};

// The rows of variants/operations.h. The first gives NULL past the last.
const struct qt_operation *qt_operation_at(int index);
int qt_operation_index(const struct qt_operation *operation);
const struct qt_operation *qt_operation_named(const char *name); // in any letter case; or NULL

#define QT_EACH_OPERATION(operation)                                                               \
    for (const struct qt_operation *(operation) = qt_operation_at(0); (operation);                 \
         (operation) = qt_operation_at(qt_operation_index(operation) + 1))

static inline bool qt_has_weights(const struct qt_operation *operation) {
    return operation->pack != NULL;
}

static inline const struct qt_peak *qt_peak_of(const struct qt_shape *shape) {
    return shape->operation->peak_of(shape->format);
}

static inline int64_t qt_output_count(const struct qt_shape *shape, int64_t n) {
    const struct qt_operation *operation = shape->operation;
    return operation->output_rows(shape) *
           (n + (operation->extra_columns ? operation->extra_columns(shape) : 0));
}

enum { QT_LEAST_BLAS_BATCH = 32 }; // the least n that ggml gives to BLAS

static inline bool qt_blas_takes(const struct qt_shape *shape) {
    return shape->operation->blas_takes && shape->operation->blas_takes(shape);
}

int qt_dimension_count(const struct qt_operation *operation);

// Orders shapes by operation, format and sizes, as strcmp orders texts.
int qt_compare_shapes(const struct qt_shape *a, const struct qt_shape *b);

const char *qt_format_name(const struct qt_shape *shape);
struct qt_label qt_shape_label(const struct qt_shape *shape); // "Q4_K 768x3072 experts"

// Whether the candidate takes the format and needs only `allowed` features.
static inline bool qt_applies(const struct qt_candidate *candidate, int format, uint32_t allowed) {
    return candidate->formats[format] && !(candidate->features & ~allowed);
}

static inline bool qt_is_meant_for(const struct qt_candidate *candidate, int64_t n) {
    return n >= candidate->min_n && (!candidate->max_n || n <= candidate->max_n);
}

// NULL if the operation has no such candidate.
const struct qt_candidate *qt_candidate_named(const struct qt_operation *operation,
                                              const char *name);
const struct qt_candidate *qt_handoff_of(const struct qt_operation *operation, enum qt_hold hold);

const char *qt_hold_name(enum qt_hold hold); // "native", "packed", "expanded" or "host"
