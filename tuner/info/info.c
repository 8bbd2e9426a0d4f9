// `qtune info`: this machine, its key, usable threads and variants.
#include "dispatch/plan/records.h"
#include "tuner/cli/output.h"
#include "tuner/cli/shapes.h"
#include "tuner/measure/harness.h"
#include "variants/permission/permission.h"

static json_t *feature_names(uint32_t features) {
    json_t *names = json_array();
    for (int bit = 0; bit < 31; bit++)
        if (features >> bit & 1 && qt_feature_name(1 << bit))
            json_array_append_new(names, json_string(qt_feature_name(1 << bit)));
    return names;
}

// Steps through the variants that QTUNE_ISA allows, from an index of 0 on. NULL past the last.
static const struct qt_candidate *next_variant(const struct qt_harness *harness,
                                               const struct qt_operation *operation, int *index) {
    const struct qt_candidate *variant;
    while ((variant = operation->candidate_at((*index)++)) && !variant->is_handoff)
        if (!(variant->features & ~harness->settings.allowed))
            return variant;
    return NULL;
}

static json_t *variant_json(const struct qt_operation *operation,
                            const struct qt_candidate *variant) {
    json_t *formats = json_array();
    for (int format = 0; format < operation->format_count; format++)
        if (variant->formats[format])
            json_array_append_new(formats, json_string(operation->format_name(format)));
    return json_pack("{s:s, s:s, s:s, s:o, s:o}", "name", variant->name, "revision",
                     variant->revision, "layout", qt_hold_name(variant->hold), "features",
                     feature_names(variant->features), "formats", formats);
}

// NULL where AMX is used, and on a CPU without it.
static const char *why_no_amx(const struct qt_harness *harness) {
    if (qt_why_refused())
        return qt_why_refused();
    if (qt_cpu_features() & QT_CPU_ON_REQUEST & ~harness->settings.allowed)
        return "QTUNE_ISA rules it out";
    return qt_find_withheld(&harness->settings).why;
}

static void print_json(const struct qt_harness *harness, const struct qt_races_status *database) {
    const struct qt_machine *machine = &harness->machine;
    json_t *threads = json_array();
    for (int i = 0; i < machine->thread_count_total; i++)
        json_array_append_new(threads,
                              json_pack("{s:i, s:s}", "threads", machine->thread_counts[i].threads,
                                        "reason", machine->thread_counts[i].reason));
    json_t *about =
        json_pack("{s:s, s:o, s:o, s:o, s:i, s:i, s:i, s:i, s:I, s:o}", "key", machine->key, "cpu",
                  qt_json_text(machine->name), "identity", qt_json_text(machine->identity),
                  "features", feature_names(qt_cpu_features()), "cpus", machine->cpus, "cores",
                  machine->cores, "core_kinds", machine->core_kinds, "numa_nodes",
                  machine->numa_nodes, "cache_bytes", (json_int_t)machine->cache_bytes, "cpu_quota",
                  machine->cpu_quota ? json_real(machine->cpu_quota) : json_null());
    json_object_set_new(about, "amx_obstacle", qt_json_text(why_no_amx(harness)));
    json_t *rows = json_pack(
        "{s:o, s:i, s:i, s:i, s:o}", "path", qt_json_text(*database->path ? database->path : NULL),
        "rows", database->rows, "stale_rows", database->stale_rows, "failed_rows",
        database->failed_rows, "message", qt_json_text(database->message.text));
    json_t *report =
        json_pack("{s:s, s:s, s:b, s:o, s:o, s:o, s:o, s:I}", "version", QT_VERSION, "revision",
                  qt_build_revision(), "optimized", qt_build_is_optimized(), "machine", about,
                  "thread_counts", threads, "ggml", qt_peer_json(harness, harness->peer_count - 1),
                  "database", rows, "pack_budget_bytes", (json_int_t)harness->settings.pack_bytes);
    const struct qt_candidate *variant;
    QT_EACH_OPERATION (operation)
        for (int i = 0; (variant = next_variant(harness, operation, &i));)
            json_array_append_new(qt_json_list(report, operation, "variants"),
                                  variant_json(operation, variant));
    qt_print_json(report);
}

static void print_features(const char *label, uint32_t features) {
    printf("%s", label);
    for (int bit = 0; bit < 31; bit++)
        if (features >> bit & 1 && qt_feature_name(1 << bit))
            printf(" %s", qt_feature_name(1 << bit));
    puts(features ? "" : " none");
}

static void print_machine(const struct qt_harness *harness) {
    const struct qt_machine *machine = &harness->machine;
    qt_line("CPU         %s", machine->name);
    print_features("features   ", qt_cpu_features());
    if (qt_cpu_features() & ~harness->settings.allowed & ~QT_CPU_ON_REQUEST)
        print_features("QTUNE_ISA  ", qt_cpu_features() & harness->settings.allowed);
    if (why_no_amx(harness))
        qt_line("AMX         not used: %s", why_no_amx(harness));
    else if (qt_cpu_features() & QT_CPU_ON_REQUEST)
        qt_line("AMX         passed its self-check; a host built without it needs QTUNE_ISA=amx");
    qt_line("key         %s", machine->key);
    qt_line(
        "usable      CPUs %d, cores %d, kinds of core %d, NUMA nodes %d, last-level cache %.0f MiB",
        machine->cpus, machine->cores, machine->core_kinds, machine->numa_nodes,
        (double)machine->cache_bytes / (1 << 20));
    if (machine->cpu_quota)
        qt_line("CPU quota   %.2f CPUs", machine->cpu_quota);
    for (int i = 0; i < machine->thread_count_total; i++)
        qt_line("%-11s %d: %s", i ? "" : "threads", machine->thread_counts[i].threads,
                machine->thread_counts[i].reason);
}

static void print_variants(const struct qt_harness *harness) {
    struct qt_table *table = qt_table_new("variant|>formats|tried at n");
    const struct qt_candidate *variant;
    QT_EACH_OPERATION (operation)
        for (int i = 0; (variant = next_variant(harness, operation, &i));) {
            int formats = 0;
            for (int format = 0; format < operation->format_count; format++)
                formats += variant->formats[format];
            qt_table_cell(table, "%s", variant->name);
            qt_table_cell(table, "%d", formats);
            if (variant->max_n)
                qt_table_cell(table, "%d to %d", QT_MAX(variant->min_n, 1), variant->max_n);
            else
                qt_table_cell(table, "%d and up", QT_MAX(variant->min_n, 1));
        }
    qt_table_print(table);
}

static void print_text(const struct qt_harness *harness, const struct qt_races_status *database) {
    qt_line("qtune       %s, kernels %s%s", QT_VERSION, qt_build_revision(),
            qt_build_is_optimized() ? "" : ", not optimized");
    print_machine(harness);
    if (harness->peer_count) {
        qt_line("ggml        %s, from %s", harness->peers->info.name,
                harness->peers->place.library);
        qt_line("built with  %s", harness->peers->info.features);
    } else {
        qt_line("ggml        none: %s", harness->no_host.text);
    }
    qt_line("database    %s", database->message.text);
    qt_line("packs       up to %lld MiB", (long long)(harness->settings.pack_bytes >> 20));
    putchar('\n');
    print_variants(harness);
}

static int info(const struct qt_options *options) {
    struct qt_harness *harness = qt_harness_open(options);
    if (!harness)
        return QT_EXIT_FAILED;
    struct qt_planner *planner = qt_harness_planner(harness, true);
    const struct qt_races_status *database = qt_planner_status(planner);
    (options->json ? print_json : print_text)(harness, database);
    const int status = database->fault ? qt_error("%s", database->cause.text) : QT_EXIT_DONE;
    qt_planner_free(planner);
    qt_harness_close(harness);
    return status;
}

const struct qt_command qt_info_command = {
    .name = "info",
    .summary = "Describes this machine: its key, usable threads and variants.",
    .run = info,
};
