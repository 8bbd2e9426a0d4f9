// What a command measures: the groups of its models, or formats on given shapes.
#pragma once

#include "tuner/measure/lab.h"

struct qt_targets {
    struct qt_model model;         // empty without --model
    struct qt_model_group *groups; // those that --format leaves; the most work first
    int count;
};

// `shapes` apply without --model or --shape. Prints what is wrong, and returns an enum qt_exit.
int qt_targets_read(const struct qt_options *options, const struct qt_dimensions *shapes,
                    int shape_count, struct qt_targets *targets);
void qt_targets_free(struct qt_targets *targets);

// Why there are no groups.
const char *qt_targets_why_none(const struct qt_targets *targets);

struct qt_shape qt_shape_of(const struct qt_model_group *group);

// Matrices of the group that one token meets.
double qt_matrices_per_token(const struct qt_model_group *group);
double qt_work_per_token(const struct qt_model_group *group); // multiply-adds

struct qt_label {
    char text[80];
};

struct qt_label qt_shape_label(const struct qt_model_group *group); // "768x3072 experts"
struct qt_label qt_group_label(const struct qt_model_group *group); // with the format before it

// Adds "format", "m", "k" and "experts" to a JSON object, and returns it.
struct json_t *qt_describe_group(const struct qt_model_group *group, struct json_t *object);

// Up to this n, a product may be bound by memory, and so its weights rotate.
enum { QT_LARGEST_SMALL_BATCH = 32 };

// How much of a large matrix is timed.
struct qt_sampling {
    int64_t small_batch_weights, large_batch_weights; // to aim for
    int threads;                                      // the most that share it
    size_t rotation_bytes;
};

struct qt_subject qt_subject_of(const struct qt_model_group *group, int n,
                                const struct qt_sampling *sampling);

// Of a trial's weights, activations and outputs, each once and unrotated.
double qt_operand_bytes(const struct qt_subject *subject, int n);

// A multiple of the last-level caches, within a limit.
size_t qt_rotation_bytes(const struct qt_machine *machine, int multiple, size_t limit);

// The variants that are worth timing for this format and n.
void qt_add_variants(struct qt_field *field, enum qt_format_id format, int n, uint32_t allowed);
// Both paths of one ggml, if it has the format.
void qt_add_handoffs(struct qt_field *field, const struct qt_lab *lab, int host,
                     enum qt_format_id format);
void qt_add_probes(struct qt_field *field, uint32_t allowed, bool with_read);

// The best figure of the field's probes of one kind, per second; 0 if it has none.
double qt_probed_rate(const struct qt_field *field, enum qt_kind kind);

// Of a variant or a handoff.
const char *qt_candidate_name(const struct qt_candidate *candidate);
