// `qtune info`: this machine, its key, usable threads and variants.
#include "tuner/cli/output.h"
#include "tuner/measure/lab.h"

static json_t *feature_names(uint32_t features) {
    json_t *names = json_array();
    for (int bit = 0; bit < 31; bit++)
        if (features >> bit & 1 && qt_feature_name(1 << bit))
            json_array_append_new(names, json_string(qt_feature_name(1 << bit)));
    return names;
}

static bool is_allowed(const struct qt_lab *lab, const struct qt_matmul_variant *variant) {
    return !(variant->features & ~lab->settings.allowed);
}

static json_t *variant_json(const struct qt_matmul_variant *variant) {
    json_t *formats = json_array();
    for (int format = 0; format < QT_FORMAT_COUNT; format++)
        if (variant->formats >> format & 1)
            json_array_append_new(formats, json_string(qt_formats[format].name));
    return json_pack("{s:s, s:s, s:o, s:o}", "name", variant->name, "layout",
                     qt_layout_name(variant->layout), "features", feature_names(variant->features),
                     "formats", formats);
}

static void print_json(const struct qt_lab *lab, const struct qt_planner_status *database) {
    const struct qt_machine *machine = &lab->machine;
    json_t *threads = json_array(), *variants = json_array();
    for (int i = 0; i < machine->thread_count_total; i++)
        json_array_append_new(threads,
                              json_pack("{s:i, s:s}", "threads", machine->thread_counts[i].threads,
                                        "reason", machine->thread_counts[i].reason));
    for (int i = 0; i < qt_matmul_variant_count(); i++)
        if (is_allowed(lab, qt_matmul_variant_at(i)))
            json_array_append_new(variants, variant_json(qt_matmul_variant_at(i)));
    json_t *about =
        json_pack("{s:s, s:o, s:o, s:o, s:i, s:i, s:i, s:i, s:I, s:o}", "key", machine->key, "cpu",
                  qt_json_text(machine->name), "identity", qt_json_text(machine->identity),
                  "features", feature_names(qt_cpu_features()), "cpus", machine->cpus, "cores",
                  machine->cores, "core_kinds", machine->core_kinds, "numa_nodes",
                  machine->numa_nodes, "cache_bytes", (json_int_t)machine->cache_bytes, "cpu_quota",
                  machine->cpu_quota ? json_real(machine->cpu_quota) : json_null());
    json_t *rows = json_pack(
        "{s:o, s:i, s:i, s:i, s:o}", "path", qt_json_text(*database->path ? database->path : NULL),
        "rows", database->rows, "stale_rows", database->stale_rows, "failed_rows",
        database->failed_rows, "message", qt_json_text(database->message.text));
    qt_print_json(
        json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:I, s:o}", "version", QT_VERSION, "revision",
                  qt_variant_revision(), "machine", about, "thread_counts", threads, "ggml",
                  lab->host_count ? qt_host_json(lab->hosts) : json_null(), "database", rows,
                  "pack_budget_bytes", (json_int_t)lab->settings.pack_bytes, "variants", variants));
}

static void print_features(const char *label, uint32_t features) {
    printf("%s", label);
    for (int bit = 0; bit < 31; bit++)
        if (features >> bit & 1 && qt_feature_name(1 << bit))
            printf(" %s", qt_feature_name(1 << bit));
    puts(features ? "" : " none");
}

static void print_machine(const struct qt_lab *lab) {
    const struct qt_machine *machine = &lab->machine;
    qt_line("CPU         %s", machine->name);
    print_features("features   ", qt_cpu_features());
    if (qt_cpu_features() & ~lab->settings.allowed)
        print_features("QTUNE_ISA  ", qt_cpu_features() & lab->settings.allowed);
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

static void print_variants(const struct qt_lab *lab) {
    struct qt_table *table = qt_table_new("variant|>formats|tried at n");
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        const struct qt_matmul_variant *variant = qt_matmul_variant_at(i);
        if (!is_allowed(lab, variant))
            continue;
        qt_table_cell(table, "%s", variant->name);
        qt_table_cell(table, "%d", __builtin_popcount(variant->formats));
        const int least = QT_MAX(variant->min_columns, 1);
        if (variant->max_columns)
            qt_table_cell(table, "%d to %d", least, variant->max_columns);
        else
            qt_table_cell(table, "%d and up", least);
    }
    qt_table_print(table);
}

static void print_text(const struct qt_lab *lab, const struct qt_planner_status *database) {
    qt_line("qtune       %s, kernels %s", QT_VERSION, qt_variant_revision());
    print_machine(lab);
    if (lab->host_count) {
        qt_line("ggml        %s, from %s", lab->hosts->info.name, lab->hosts->place.library);
        qt_line("built with  %s", lab->hosts->info.features);
    } else {
        qt_line("ggml        none: %s", lab->no_host.text);
    }
    qt_line("database    %s", database->message.text);
    qt_line("packs       up to %lld MiB", (long long)(lab->settings.pack_bytes >> 20));
    putchar('\n');
    print_variants(lab);
}

static int info(const struct qt_options *options) {
    struct qt_lab *lab = qt_lab_open(options);
    if (!lab)
        return QT_EXIT_FAILED;
    const struct qt_plan_host host = qt_lab_plan_host(lab);
    struct qt_planner *planner = qt_need(qt_planner_load(&lab->settings, &host, QT_DB_READ));
    const struct qt_planner_status *database = qt_planner_status(planner);
    (options->json ? print_json : print_text)(lab, database);
    const int status = database->fault ? qt_error("%s", database->cause.text) : QT_EXIT_DONE;
    qt_planner_free(planner);
    qt_lab_close(lab);
    return status;
}

const struct qt_command qt_info_command = {
    .name = "info",
    .summary = "Describes this machine: its key, usable threads and variants.",
    .run = info,
};
