#include "dispatch/ggml/host/host.h"

#include "dispatch/ggml/process/process.h"
#include "dispatch/support/lock.h"
#include "variants/permission/permission.h"

#include <dlfcn.h>
#include <string.h>

enum verdict { UNPROBED, USABLE, UNKNOWN };

// host->formats holds format + FORMAT_BIAS, and 0 for a type that has not been seen.
enum { FORMAT_BIAS = 3 };

static pthread_mutex_t first_use = PTHREAD_MUTEX_INITIALIZER;

static bool is_op(const struct qt_host *host, const struct ggml_tensor *node, const char *name) {
    return !strcmp(host->ggml.op_name(node->op), name);
}

// Every field of struct ggml_tensor but `op` and `op_params`, which lie between checked ones.
static bool layout_matches(const struct qt_ggml *ggml, struct ggml_context *context, int f32) {
    enum { FLOATS = 2 * 3 * 5 * 7 };
    static const int64_t ne[4] = {2, 3, 5, 7};
    static const size_t nb[4] = {4, 8, 24, 120};
    struct ggml_tensor *tensor = ggml->new_tensor_4d(context, f32, ne[0], ne[1], ne[2], ne[3]);
    if (ggml->get_name(tensor) != tensor->name || tensor->type != f32 ||
        memcmp(tensor->ne, ne, sizeof ne) != 0 || memcmp(tensor->nb, nb, sizeof nb) != 0)
        return false;

    const struct ggml_tensor *view = ggml->view_1d(context, tensor, 1, 8);
    if (view->src[0] != tensor || view->view_src != tensor || view->view_offs != 8)
        return false;

    static _Alignas(256) float memory[FLOATS];
    struct ggml_backend_buffer *buffer = ggml->backend_cpu_buffer_from_ptr(memory, sizeof memory);
    if (!buffer)
        return false;
    ggml->backend_tensor_alloc(buffer, tensor, memory);
    const bool placed = tensor->buffer == buffer && tensor->data == memory &&
                        ggml->backend_buffer_get_usage(buffer) != GGML_USAGE_WEIGHTS;
    ggml->backend_buffer_free(buffer);
    return placed;
}

static void stand_in(struct ggml_tensor *node, int ith, int nth, void *userdata) {
    (void)node, (void)ith, (void)nth, (void)userdata;
}

// Keeps the parameters of a custom node, and finds its function and its userdata among them.
static bool learn_custom_op(struct qt_host *host, struct ggml_context *context) {
    const struct ggml_tensor *node = host->ggml.custom_4d(context, host->f32, 1, 1, 1, 1, NULL, 0,
                                                          stand_in, GGML_N_TASKS_MAX, host);
    ggml_custom_op *function = stand_in;
    const char *params = (const char *)node->op_params;
    const char *userdata = memmem(params, sizeof node->op_params, &host, sizeof(void *));
    if (!userdata || memcmp(params, &function, sizeof function) != 0)
        return false;
    host->custom = node->op;
    host->userdata_at = (size_t)(userdata - params);
    memcpy(host->custom_params, params, sizeof host->custom_params);
    return is_op(host, node, "CUSTOM");
}

// Whether products have their operands where the hook looks for them. It also learns the id of I32.
static bool sources_match(struct qt_host *host, struct ggml_context *context) {
    const struct qt_ggml *ggml = &host->ggml;
    struct ggml_tensor *experts = ggml->new_tensor_4d(context, host->f32, 2, 3, 5, 1);
    struct ggml_tensor *matrix = ggml->new_tensor_4d(context, host->f32, 2, 3, 1, 1);
    struct ggml_tensor *x = ggml->new_tensor_4d(context, host->f32, 2, 1, 1, 1);
    struct ggml_tensor *ids = ggml->argmax(context, x);
    const struct ggml_tensor *dense = ggml->mul_mat(context, matrix, x);
    const struct ggml_tensor *routed = ggml->mul_mat_id(context, experts, x, ids);
    host->i32 = ids->type;
    host->none = x->op;
    return dense->src[0] == matrix && dense->src[1] == x && routed->src[0] == experts &&
           routed->src[1] == x && routed->src[2] == ids && is_op(host, dense, "MUL_MAT") &&
           is_op(host, routed, "MUL_MAT_ID") && !strcmp(ggml->type_name(host->i32), "i32");
}

// NULL, or what is wrong with the host.
static const char *probe(struct qt_host *host) {
    const struct qt_ggml *ggml = &host->ggml;
#define REQUIRE(result, name, ...)                                                                 \
    if (!ggml->name)                                                                               \
        return "it has no ggml_" #name;
    QT_GGML_REQUIRED(REQUIRE)
    QT_GGML_INTERPOSED_ALWAYS(REQUIRE)

    // ggml aborts on a type id past its last, so only the first can be asked for by number.
    host->f32 = 0;
    if (strcmp(ggml->type_name(host->f32), "f32") != 0)
        return "its first type is not f32";
    static _Alignas(64) char arena[32 << 10];
    struct ggml_context *context = ggml->init((struct ggml_init_params){sizeof arena, arena, true});
    if (!context)
        return "it made no context";
    const bool known = layout_matches(ggml, context, host->f32) && learn_custom_op(host, context) &&
                       sources_match(host, context);
    ggml->free(context);
    return known ? NULL : "its tensors are laid out differently";
}

bool qt_host_usable(struct qt_host *host) {
    static _Thread_local bool probing; // the probe's calls may come back through the hook
    if (atomic_load_explicit(&host->verdict, memory_order_acquire) == UNPROBED && !probing) {
        probing = true;
        qt_lock(&first_use);
        if (host->verdict == UNPROBED) {
            const char *fault = probe(host);
            qt_process_meet_host(fault);
            host->verdict = fault ? UNKNOWN : USABLE;
        }
        qt_unlock(&first_use);
        probing = false;
    }
    return atomic_load_explicit(&host->verdict, memory_order_acquire) == USABLE;
}

int qt_host_format(struct qt_host *host, int type) {
    if (type < 0 || type >= QT_TYPE_IDS)
        return QT_UNKNOWN_FORMAT;
    int known = atomic_load_explicit(&host->formats[type], memory_order_relaxed);
    if (!known) {
        known = qt_ggml_format_of(&host->ggml, type) + FORMAT_BIAS;
        atomic_store_explicit(&host->formats[type], (uint8_t)known, memory_order_relaxed);
    }
    return known - FORMAT_BIAS;
}

ggml_set_n_threads *qt_host_thread_setter(const struct qt_host *host,
                                          struct ggml_backend_device *device) {
    return host->ggml.backend_reg_get_proc_address(host->ggml.backend_dev_backend_reg(device),
                                                   "ggml_backend_set_n_threads");
}

static bool uses_amx(const struct qt_host *host, struct ggml_backend_device *cpu) {
    if (!qt_granted_features())
        return false;
    void *registry = host->ggml.backend_dev_backend_reg(cpu);
    const struct feature {
        const char *name, *value;
    } * (*list)(void *) =
        host->ggml.backend_reg_get_proc_address(registry, "ggml_backend_get_features");
    for (const struct feature *at = list ? list(registry) : NULL; at && at->name; at++)
        if (!strcmp(at->name, "AMX_INT8"))
            return true;
    return false;
}

// A ggml that is linked into one file with the hook has no identity: the tuner could not load it.
static struct qt_plan_host identity(const struct qt_host *host, struct ggml_backend_device *cpu) {
    struct qt_plan_host known = {.present = true, .uses_amx = uses_amx(host, cpu)};
    struct qt_error ignored;
    Dl_info backend, hook;
    if (dladdr(qt_host_thread_setter(host, cpu), &backend) && dladdr(&first_use, &hook) &&
        backend.dli_fbase != hook.dli_fbase && !qt_file_id(backend.dli_fname, known.id, &ignored))
        known.id[0] = '\0';
    return known;
}

static struct qt_planner *load_planner(const struct qt_plan_host *known) {
    struct qt_planner *planner = qt_planner_load(qt_process_settings(), known, QT_DB_PEEK);
    if (!planner)
        return NULL;
    qt_process_note_database(qt_planner_status(planner));
    const struct qt_withheld withheld = qt_planner_withheld(planner);
    if (withheld.why)
        qt_log(withheld.is_fault ? 1 : 2, "AMX is not used: %s", withheld.why);
    return planner;
}

struct qt_planner *qt_host_planner(struct qt_host *host, struct ggml_backend_device *cpu) {
    if (!host->planner) {
        const struct qt_plan_host known = identity(host, cpu);
        qt_lock(&first_use);
        if (!host->planner)
            host->planner = load_planner(&known);
        qt_unlock(&first_use);
    }
    return host->planner;
}
