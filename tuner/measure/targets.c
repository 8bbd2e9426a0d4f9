#include "tuner/measure/targets.h"

#include "tuner/cli/output.h"

#include <math.h>
#include <stdlib.h>

// With fewer rows, quantizing the activations or sharing out the work would weigh too much.
enum { LEAST_ROWS = 1024, LEAST_ROWS_PER_THREAD = 128 };
// Sampled rows keep the matrix's remainder by this, which decides whether ggml repacks it.
enum { ROW_STEP = 64 };
enum { MOST_WEIGHTS_FOR_ROWS = 32 << 20, ASSUMED_CACHE = 32 << 20 };

static void add_group(struct qt_targets *targets, struct qt_model_group group) {
    targets->groups = qt_need(reallocarray(targets->groups, targets->count + 1, sizeof group));
    int place = targets->count++;
    for (; place && group.path &&
           qt_work_per_token(&targets->groups[place - 1]) < qt_work_per_token(&group);
         place--)
        targets->groups[place] = targets->groups[place - 1];
    targets->groups[place] = group;
}

static void add_shape(struct qt_targets *targets, uint32_t formats, struct qt_dimensions shape) {
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        const struct qt_format *f = &qt_formats[format];
        if (!(formats >> format & 1))
            continue;
        if (shape.k % f->block)
            qt_note("%s has no rows of %lld weights: its blocks hold %d", f->name,
                    (long long)shape.k, f->block);
        else
            add_group(targets, (struct qt_model_group){format, shape.m, shape.k, .tensors = 1,
                                                       .matrices = 1});
    }
}

int qt_targets_read(const struct qt_options *options, const struct qt_dimensions *shapes,
                    int shape_count, struct qt_targets *targets) {
    *targets = (struct qt_targets){0};
    const uint32_t formats = options->formats ? options->formats : UINT32_MAX;
    if (options->model_count && options->shape_count)
        return qt_usage_error("--model and --shape do not go together");
    if (!options->model_count) {
        for (int i = 0; i < (options->shape_count ? options->shape_count : shape_count); i++)
            add_shape(targets, formats, options->shape_count ? options->shapes[i] : shapes[i]);
        return targets->count ? QT_EXIT_DONE : qt_usage_error("no format fits --shape");
    }
    struct qt_model_error error;
    if (!qt_model_read(&targets->model, options->models, options->model_count, &error))
        return qt_error("%s", error.text);
    for (int i = 0; i < targets->model.group_count; i++)
        if (formats >> targets->model.groups[i].format & 1)
            add_group(targets, targets->model.groups[i]);
    return QT_EXIT_DONE;
}

void qt_targets_free(struct qt_targets *targets) {
    qt_model_free(&targets->model);
    free(targets->groups);
}

const char *qt_targets_why_none(const struct qt_targets *targets) {
    return targets->model.group_count ? "it has no weights in the formats of --format"
                                      : qt_model_why_empty(&targets->model);
}

struct qt_shape qt_shape_of(const struct qt_model_group *group) {
    return (struct qt_shape){group->format, group->m, group->k, group->experts > 0};
}

double qt_matrices_per_token(const struct qt_model_group *group) {
    return (double)group->matrices *
           (group->experts ? (double)group->experts_used / (double)group->experts : 1);
}

double qt_work_per_token(const struct qt_model_group *group) {
    return qt_matrices_per_token(group) * (double)group->m * (double)group->k;
}

struct qt_label qt_shape_label(const struct qt_model_group *group) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%lldx%lld%s", (long long)group->m, (long long)group->k,
             group->experts ? " experts" : "");
    return label;
}

struct qt_label qt_group_label(const struct qt_model_group *group) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%.15s %.60s", qt_formats[group->format].name,
             qt_shape_label(group).text);
    return label;
}

json_t *qt_describe_group(const struct qt_model_group *group, json_t *object) {
    json_t *all =
        json_pack("{s:s, s:I, s:I, s:b}", "format", qt_formats[group->format].name, "m",
                  (json_int_t)group->m, "k", (json_int_t)group->k, "experts", group->experts > 0);
    json_object_update_new(all, object);
    return all;
}

struct qt_subject qt_subject_of(const struct qt_model_group *group, int n,
                                const struct qt_sampling *sampling) {
    const bool small = n <= QT_LARGEST_SMALL_BATCH;
    const int64_t aim = small ? sampling->small_batch_weights : sampling->large_batch_weights;
    const int64_t least = QT_MIN(QT_MAX(LEAST_ROWS, LEAST_ROWS_PER_THREAD * sampling->threads),
                                 MOST_WEIGHTS_FOR_ROWS / group->k);
    const int64_t wanted = QT_MAX(QT_MAX(aim / group->k, least) / ROW_STEP, 1) * ROW_STEP;
    const int64_t rows = QT_MIN(group->m, wanted + group->m % ROW_STEP);
    // Of large experts two are enough to show what it costs to go from one to the next.
    const int64_t room = QT_MIN(QT_MAX(wanted / rows, 2), QT_MAX_MATRICES);
    return (struct qt_subject){group, rows, (int)QT_MAX(QT_MIN(group->experts_used, room), 1),
                               small ? sampling->rotation_bytes : 0};
}

double qt_operand_bytes(const struct qt_subject *subject, int n) {
    const double rows = (double)subject->rows * subject->matrices, k = (double)subject->group->k;
    return rows * k + sizeof(float) * n * (rows + k);
}

size_t qt_rotation_bytes(const struct qt_machine *machine, int multiple, size_t limit) {
    const size_t cache = machine->cache_bytes ? (size_t)machine->cache_bytes : ASSUMED_CACHE;
    // Outer caches that the CPU does not report, as Arm's system caches, hold up to this much.
    return QT_MIN(QT_MAX(cache, ASSUMED_CACHE) * multiple, limit);
}

static bool is_meant_for(const struct qt_matmul_variant *variant, enum qt_format_id format, int n,
                         uint32_t allowed) {
    return qt_matmul_variant_applies(variant, format, allowed) && !(variant->outdone_by & allowed) &&
           n >= variant->min_columns && (!variant->max_columns || n <= variant->max_columns);
}

// A portable variant is many times slower than any other, so it runs only where there is none.
void qt_add_variants(struct qt_field *field, enum qt_format_id format, int n, uint32_t allowed) {
    bool has_vector[QT_LAYOUT_COUNT] = {0}, has_any_vector = false;
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *variant = qt_matmul_variant_at(i);
        if (variant->features && is_meant_for(variant, format, n, allowed))
            has_vector[variant->layout] = has_any_vector = true;
    }
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *variant = qt_matmul_variant_at(i);
        const bool needed =
            !has_any_vector || (variant->layout == QT_NATIVE && !has_vector[QT_NATIVE]);
        if (is_meant_for(variant, format, n, allowed) && (variant->features || needed))
            qt_field_add(field, (struct qt_candidate){QT_KIND_VARIANT, .variant = variant});
    }
}

void qt_add_handoffs(struct qt_field *field, const struct qt_lab *lab, int host,
                     enum qt_format_id format) {
    if (host < 0 || !(lab->hosts[host].info.formats >> format & 1))
        return;
    qt_field_add(field, (struct qt_candidate){QT_KIND_PLAIN, .host = host});
    qt_field_add(field, (struct qt_candidate){QT_KIND_HOST, .host = host});
}

void qt_add_probes(struct qt_field *field, uint32_t allowed, bool with_read) {
    qt_field_add(field, (struct qt_candidate){QT_KIND_PEAK, .allowed = allowed})->kept = true;
    // CPUs differ in which of these reads fastest.
    static const struct qt_candidate reads[] = {
        {QT_KIND_READ, .streams = 1},
        {QT_KIND_READ, .streams = 1, .prefetch = true},
        {QT_KIND_READ, .streams = 4},
    };
    for (size_t i = 0; with_read && i < QT_COUNT(reads); i++)
        qt_field_add(field, reads[i])->kept = true;
}

double qt_probed_rate(const struct qt_field *field, enum qt_kind kind) {
    double best = 0;
    for (const struct qt_result *at = field->results; at < field->results + field->count; at++)
        if (at->candidate.kind == kind && at->seconds)
            best = fmax(best, at->work / at->seconds);
    return best;
}

const char *qt_candidate_name(const struct qt_candidate *candidate) {
    if (candidate->kind == QT_KIND_VARIANT)
        return candidate->variant->name;
    return candidate->kind == QT_KIND_PLAIN ? QT_HANDOFF_VECDOT : QT_HANDOFF_HOST;
}
