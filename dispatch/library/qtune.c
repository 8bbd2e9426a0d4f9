// The public interface. Arguments are checked here and nowhere below.
#include "dispatch/library/objects.h"
#include "variants/matmul/variant.h"
#include "variants/threads/seating.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_THREADS = 4096 };

struct qtune_weight {
    struct qt_weight inner;
};

// Threads that are not pinned may move to another NUMA node, so they are seated anew after so many.
enum { PRODUCTS_PER_SEATING = 256 };

const char *qtune_version(void) {
    return QT_VERSION;
}

const char *qtune_status_text(qtune_status status) {
    switch (status) {
    case QTUNE_OK:
        return "success";
    case QTUNE_ERROR_ARGUMENT:
        return "a null pointer, or a size, stride or thread number out of range";
    case QTUNE_ERROR_FORMAT:
        return "an unknown or unusable format, or rows that are not whole blocks of it";
    case QTUNE_ERROR_MEMORY:
        return "out of memory";
    }
    return "unknown status";
}

qtune_status qtune_open(const char *database, qtune_dispatcher **dispatcher) {
    if (!dispatcher)
        return QTUNE_ERROR_ARGUMENT;
    *dispatcher = NULL;
    struct qt_settings settings;
    struct qt_error complaint;
    const bool well_set = qt_settings_read(&settings, &complaint);
    if (database &&
        (size_t)snprintf(settings.db, sizeof settings.db, "%s", database) >= sizeof settings.db)
        return QTUNE_ERROR_ARGUMENT;

    struct qt_planner *planner =
        qt_planner_load(&settings, &(struct qt_plan_host){.present = false}, QT_DB_PEEK);
    qtune_dispatcher *opened = planner ? malloc(sizeof *opened) : NULL;
    if (!opened) {
        qt_planner_free(planner);
        return QTUNE_ERROR_MEMORY;
    }
    opened->planner = planner;
    qt_pack_store_init(&opened->packs, &settings);
    qt_fail(&opened->notice, "%s%s%s", qt_planner_status(planner)->message.text,
            well_set ? "" : "; ", well_set ? "" : complaint.text);
    *dispatcher = opened;
    return QTUNE_OK;
}

const char *qtune_notice(const qtune_dispatcher *dispatcher) {
    return dispatcher ? dispatcher->notice.text : "";
}

void qtune_close(qtune_dispatcher *dispatcher) {
    if (dispatcher)
        qt_planner_free(dispatcher->planner);
    free(dispatcher);
}

qtune_status qtune_team_new(int threads, qtune_team **team) {
    if (team)
        *team = NULL;
    if (!team || threads < 1 || threads > MAX_THREADS)
        return QTUNE_ERROR_ARGUMENT;
    struct qt_workspace *workspace = qt_workspace_new();
    if (!workspace)
        return QTUNE_ERROR_MEMORY;
    *team = malloc(sizeof **team);
    if (!*team) {
        qt_workspace_free(workspace);
        return QTUNE_ERROR_MEMORY;
    }
    **team = (qtune_team){.team.workspace = workspace, .threads = threads};
    return QTUNE_OK;
}

void qtune_team_free(qtune_team *team) {
    if (team)
        qt_workspace_free(team->team.workspace);
    free(team);
}

qtune_status qtune_weight_prepare(qtune_dispatcher *dispatcher, const char *format,
                                  const void *blocks, size_t bytes, int64_t m, int64_t k,
                                  int threads, qtune_weight **weight) {
    if (weight)
        *weight = NULL;
    if (!weight || !dispatcher || !format || !blocks || m < 1 || m > INT32_MAX || k < 1 ||
        k > QT_MAX_DEPTH || threads < 1 || threads > MAX_THREADS)
        return QTUNE_ERROR_ARGUMENT;
    const int id = qt_format_named(format);
    if (id < 0 || k % qt_formats[id].block)
        return QTUNE_ERROR_FORMAT;
    if (bytes != qt_row_bytes(id, k) * (size_t)m)
        return QTUNE_ERROR_ARGUMENT;

    const struct qt_shape shape = qt_matmul_shape(id, m, k, 0);
    const struct qt_plan *plan = qt_first_plan(dispatcher->planner, &shape, 1, threads);
    *weight = plan ? malloc(sizeof **weight) : NULL;
    if (!*weight)
        return QTUNE_ERROR_MEMORY;
    struct qt_tensor_plan *tensor = &(*weight)->inner.tensor;
    (*weight)->inner =
        (struct qt_weight){{dispatcher->planner, threads, 1, .plan = plan}, .blocks = blocks};
    if (plan->pack_bytes)
        (*weight)->inner.give_back = qt_mapping_of(&(struct qt_mapping){0}, blocks, bytes);
    qt_pack_store_admit(&dispatcher->packs, &tensor, 1, &(struct qt_admission){0});
    return QTUNE_OK;
}

void qtune_weight_free(qtune_weight *weight) {
    if (weight)
        qt_weight_drop_pack(&weight->inner);
    free(weight);
}

static bool columns_fit(int64_t n, const float *first, int64_t stride, int64_t length) {
    return first && (n == 1 || (stride >= length && stride <= INT64_MAX / 4 / n));
}

qtune_status qtune_multiply(qtune_team *team, int thread, qtune_weight *weight, int64_t n,
                            const float *x, int64_t x_stride, float *y, int64_t y_stride) {
    if (!team || !weight || thread < 0 || thread >= team->threads || n < 0)
        return QTUNE_ERROR_ARGUMENT;
    if (n == 0)
        return QTUNE_OK;
    struct qt_weight *inner = &weight->inner;
    const struct qt_shape *shape = &inner->tensor.plan->shape;
    const int64_t m = shape->sizes[QT_M], k = shape->sizes[QT_K];
    if (!columns_fit(n, x, x_stride, k) || !columns_fit(n, y, y_stride, m))
        return QTUNE_ERROR_ARGUMENT;
    const struct qt_candidate *variant =
        qt_plan_lookup(inner->tensor.plan, inner->pack, n, team->threads);
    if (!variant)
        return QTUNE_ERROR_FORMAT;

    struct qt_workspace *workspace = team->team.workspace;
    if (thread == 0) {
        const bool reserved = qt_matmul_reserve(workspace, qt_matmul_variant_of(variant),
                                                shape->format, k, team->threads);
        team->status = reserved ? QTUNE_OK : QTUNE_ERROR_MEMORY;
        team->awaits_packing = qt_weight_awaits_packing(inner, variant->hold);
        if (++team->products % PRODUCTS_PER_SEATING == 0)
            qt_unseat(workspace);
    }
    qt_barrier(workspace, team->threads);
    const qtune_status status = team->status;
    if (status == QTUNE_OK) {
        const int seat = qt_take_seat(workspace, qt_current_node, thread, team->threads);
        if (team->awaits_packing)
            qt_weight_pack(inner, &team->team, seat, team->threads);
        const struct qt_product product = {.weights = qt_weight_slice(inner, variant->hold, 0),
                                           .n = n,
                                           .x = x,
                                           .y = y,
                                           .x_stride = x_stride,
                                           .y_stride = y_stride};
        const struct qt_matmul_problem problem = {
            .format = shape->format,
            .m = m,
            .k = k,
            .row_stride = qt_row_bytes(shape->format, k),
            .products = &product,
            .product_count = 1,
            .parameters = qt_parameters_for(&qt_planner_races(inner->tensor.planner)->found,
                                            shape->operation, team->threads)};
        qt_matmul_run(qt_matmul_variant_of(variant), &problem, workspace, seat, team->threads);
    }
    qt_barrier(workspace, team->threads);
    return status;
}
