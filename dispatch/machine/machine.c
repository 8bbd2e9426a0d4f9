#include "dispatch/machine/machine.h"

#include <errno.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "db/text.h"
#include "dispatch/machine/resources.h"
#include "kernels/cpu.h"

enum { MAX_KINDS = 6, KIND_TEXT = 64, MAX_SMT = 8 };

// hwloc also tells cores apart by their top frequency, which differs among the like cores of one
// chip and between chips of one model. Kinds here differ in type or in their own caches.
struct kind {
    char text[KIND_TEXT];
    int speed; // hwloc's rank of its fastest core
    int usable_cores;
};

struct survey {
    struct kind kinds[MAX_KINDS];
    int kind_count;
    int cpus_at_smt[MAX_SMT + 1]; // usable with at most so many on each core
    int node_cores;               // usable in the largest NUMA node
};

static void append(char *text, size_t size, const char *separator, const char *word) {
    const size_t used = strlen(text);
    snprintf(text + used, size - used, "%s%s", used ? separator : "", word);
}

static const char *kind_info(hwloc_topology_t topology, int kind, const char *name) {
    unsigned count = 0;
    struct hwloc_info_s *infos = NULL;
    if (kind < 0 || hwloc_cpukinds_get_info(topology, kind, NULL, NULL, &count, &infos, 0))
        return "";
    for (unsigned i = 0; i < count; i++)
        if (!strcmp(infos[i].name, name))
            return infos[i].value;
    return "";
}

// hwloc puts a CPU's names on its package, or on the machine if it sees none.
static const char *cpu_info(hwloc_topology_t topology, const char *name) {
    for (hwloc_obj_t object = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0); object;
         object = object->parent) {
        const char *value = hwloc_obj_get_info_by_name(object, name);
        if (value)
            return value;
    }
    return NULL;
}

// Arm's little cores may report no caches, but have a low capacity: the fastest has 1024. Intel's
// E cores are known by their caches alone, because their CoreType and capacity come and go with the
// version of hwloc and of Linux, and the hook runs with whichever hwloc its host has loaded.
static const char *core_type(hwloc_topology_t topology, int kind) {
    const long capacity = strtol(kind_info(topology, kind, "LinuxCapacity"), NULL, 10);
    return cpu_info(topology, "CPUPart") && capacity > 0 && capacity < 640 ? "little" : "core";
}

// A virtual machine is shown a share of the L3 that grows with its cores, so no size is given.
static void describe_caches(hwloc_obj_t cpu, char text[KIND_TEXT]) {
    for (hwloc_obj_t object = cpu; object; object = object->parent) {
        if (!hwloc_obj_type_is_dcache(object->type))
            continue;
        const unsigned level = object->attr->cache.depth;
        char word[32];
        if (level <= 2)
            snprintf(word, sizeof word, "L%u=%lluK", level,
                     (unsigned long long)object->attr->cache.size / 1024);
        else
            snprintf(word, sizeof word, "L%u", level);
        append(text, KIND_TEXT, " ", word);
    }
}

static void count_in_kind(hwloc_topology_t topology, hwloc_obj_t core, bool usable,
                          struct survey *survey) {
    const int speed = hwloc_cpukinds_get_by_cpuset(topology, core->cpuset, 0);
    struct kind found = {.speed = speed};
    append(found.text, KIND_TEXT, "", core_type(topology, speed));
    describe_caches(core, found.text);

    int index = 0;
    while (index < survey->kind_count && strcmp(survey->kinds[index].text, found.text) != 0)
        index++;
    if (index == MAX_KINDS)
        index--;
    else if (index == survey->kind_count)
        survey->kinds[survey->kind_count++] = found;
    struct kind *kind = &survey->kinds[index];
    kind->usable_cores += usable;
    if (speed > kind->speed)
        kind->speed = speed;
}

// The objects at `depth` within `within` that have a usable CPU.
static int count_usable(hwloc_topology_t topology, int depth, hwloc_const_cpuset_t within,
                        hwloc_const_cpuset_t usable) {
    int count = 0;
    for (hwloc_obj_t object = NULL;
         (object = hwloc_get_next_obj_inside_cpuset_by_depth(topology, within, depth, object));)
        count += hwloc_bitmap_intersects(object->cpuset, usable);
    return count;
}

static void note_caches(hwloc_obj_t core, struct qt_machine *machine) {
    for (hwloc_obj_t object = core; object; object = object->parent)
        if (hwloc_obj_type_is_dcache(object->type) && object->attr->cache.depth <= 2)
            machine->core_cache_bytes[object->attr->cache.depth - 1] =
                (int64_t)object->attr->cache.size;
}

static void survey_cores(hwloc_topology_t topology, hwloc_const_cpuset_t usable,
                         struct survey *survey, struct qt_machine *machine) {
    const int core_depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = NULL;
         (core = hwloc_get_next_obj_by_depth(topology, core_depth, core));) {
        int cpus = 0;
        for (int cpu = -1; (cpu = hwloc_bitmap_next(core->cpuset, cpu)) >= 0;)
            cpus += hwloc_bitmap_isset(usable, cpu);
        if (cpus && !machine->cpus)
            note_caches(core, machine);
        machine->cpus += cpus;
        machine->cores += cpus > 0;
        for (int smt = 1; smt <= MAX_SMT; smt++)
            survey->cpus_at_smt[smt] += cpus < smt ? cpus : smt;
        count_in_kind(topology, core, cpus > 0, survey);
    }
    for (int i = 0; i < survey->kind_count; i++)
        machine->core_kinds += survey->kinds[i].usable_cores > 0;

    // A second node on the same CPUs, or on those of several nodes, is HBM or expansion memory.
    hwloc_const_cpuset_t last = NULL;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));) {
        const int cores = count_usable(topology, core_depth, node->cpuset, usable);
        if (!cores || (last && hwloc_bitmap_intersects(last, node->cpuset)))
            continue;
        last = node->cpuset;
        machine->numa_nodes++;
        if (cores > survey->node_cores)
            survey->node_cores = cores;
    }
}

static int64_t outermost_cache_bytes(hwloc_obj_t object, hwloc_const_cpuset_t usable) {
    if (!hwloc_bitmap_intersects(object->cpuset, usable))
        return 0;
    if (hwloc_obj_type_is_dcache(object->type))
        return (int64_t)object->attr->cache.size;
    int64_t bytes = 0;
    for (unsigned i = 0; i < object->arity; i++)
        bytes += outermost_cache_bytes(object->children[i], usable);
    return bytes;
}

static void offer(struct qt_machine *machine, int threads, const char *reason) {
    // A team that outnumbers its quota is throttled at every barrier.
    if (machine->cpu_quota > 0 && threads > 1 && threads > machine->cpu_quota) {
        threads = machine->cpu_quota < 1 ? 1 : (int)machine->cpu_quota;
        reason = "the cgroup's CPU quota";
    }
    for (int i = 0; i < machine->thread_count_total; i++)
        if (machine->thread_counts[i].threads == threads)
            return;
    if (threads > 0)
        machine->thread_counts[machine->thread_count_total++] =
            (struct qt_thread_count){threads, reason};
}

static int by_speed(const void *a, const void *b) {
    return ((const struct kind *)a)->speed - ((const struct kind *)b)->speed;
}

static void list_thread_counts(struct survey *survey, struct qt_machine *machine) {
    qsort(survey->kinds, survey->kind_count, sizeof *survey->kinds, by_speed);
    int faster = machine->cores;
    for (int i = 0; i < survey->kind_count; i++) {
        faster -= survey->kinds[i].usable_cores;
        if (i + 1 < survey->kind_count && survey->kinds[i + 1].speed == survey->kinds[i].speed)
            continue; // nothing says which of the two is faster
        // A lone prime core, or two beside many slower ones, is never the best team.
        if (faster < machine->cores && faster * 4 >= machine->cores)
            offer(machine, faster, "the faster cores");
    }
    offer(machine, machine->cores, "one per core");
    offer(machine, survey->cpus_at_smt[2], "two per core");
    offer(machine, survey->cpus_at_smt[4], "four per core");
    offer(machine, survey->cpus_at_smt[8], "eight per core");
    if (machine->numa_nodes > 1)
        offer(machine, survey->node_cores, "one NUMA node's cores");
    // Generation fills the memory bus before it fills many cores.
    if (machine->cores >= 8 && machine->core_kinds == 1)
        offer(machine, machine->cores / 2, "half the cores");
}

static int by_text(const void *a, const void *b) {
    return strcmp(((const struct kind *)a)->text, ((const struct kind *)b)->text);
}

// The features that version 1 put into a key. Later ones stay out, so that a release which starts
// to use one more keeps every machine's rows. The CPU's model all but implies them anyway.
static const uint32_t key_features[] = {
    QT_CPU_AVX2, QT_CPU_AVXVNNI, QT_CPU_AVX512BW, QT_CPU_AVX512VNNI, QT_CPU_GFNI,
    QT_CPU_NEON, QT_CPU_SDOT,    QT_CPU_I8MM,     QT_CPU_SVE,        QT_CPU_SVE_I8MM,
    QT_CPU_VSX,  QT_CPU_POWER9,  QT_CPU_MMA};

// Databases store the hash of this text: any change to it orphans their rows.
static void identify(hwloc_topology_t topology, struct survey *survey, uint32_t features,
                     struct qt_machine *machine) {
    static const char *const names[] = {"CPUVendor", "CPUFamilyNumber", "CPUModelNumber",
                                        "CPUImplementer", "CPUPart"};
    char numbers[sizeof machine->name] = "";
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (cpu_info(topology, names[i]))
            append(numbers, sizeof numbers, " ", cpu_info(topology, names[i]));

    // On Arm, only some kernels give a model name, and it says nothing.
    const char *model = cpu_info(topology, "CPUPart") ? NULL : cpu_info(topology, "CPUModel");
    if (model)
        append(machine->name, sizeof machine->name, "", model);
    else
        snprintf(machine->name, sizeof machine->name, "CPU %.100s",
                 *numbers ? numbers : "of unknown model");
    qt_make_printable(machine->name);

    append(machine->identity, sizeof machine->identity, "; ", machine->name);
    if (model && *numbers)
        append(machine->identity, sizeof machine->identity, "; ", numbers);
    char words[128] = "";
    for (size_t i = 0; i < sizeof key_features / sizeof *key_features; i++)
        if (features & key_features[i])
            append(words, sizeof words, " ", qt_feature_name(key_features[i]));
    append(machine->identity, sizeof machine->identity, "; ", *words ? words : "portable");
    qsort(survey->kinds, survey->kind_count, sizeof *survey->kinds, by_text);
    for (int i = 0; i < survey->kind_count; i++)
        append(machine->identity, sizeof machine->identity, "; ", survey->kinds[i].text);
    qt_text_id(qt_make_printable(machine->identity), machine->key);
}

bool qt_machine_describe(struct hwloc_topology *topology, const struct hwloc_bitmap_s *usable,
                         double cpu_quota, uint32_t features, struct qt_machine *machine,
                         struct qt_error *error) {
    *machine = (struct qt_machine){.cpu_quota = cpu_quota};
    struct survey survey = {0};
    survey_cores(topology, usable, &survey, machine);
    if (!machine->cores)
        return qt_fail(error, "hwloc finds none of the CPUs that this process may use");
    machine->cache_bytes = outermost_cache_bytes(hwloc_get_root_obj(topology), usable);
    list_thread_counts(&survey, machine);
    identify(topology, &survey, features, machine);
    return true;
}

bool qt_load_topology(struct hwloc_topology **topology, struct hwloc_bitmap_s **usable,
                      struct qt_error *error) {
    if (hwloc_topology_init(topology))
        return qt_fail(error, "cannot start hwloc: %s", strerror(errno));
    // The key must not depend on the cpuset. The x86 component would move this thread to each
    // CPU in turn, and learn only of those that it may use.
    hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");

    *usable = hwloc_bitmap_alloc();
    if (!*usable || hwloc_topology_load(*topology)) {
        qt_fail(error, "hwloc cannot read this machine's topology: %s", strerror(errno));
        hwloc_bitmap_free(*usable);
        hwloc_topology_destroy(*topology);
        return false;
    }
    if (hwloc_get_cpubind(*topology, *usable, HWLOC_CPUBIND_PROCESS))
        hwloc_bitmap_fill(*usable);
    hwloc_bitmap_and(*usable, *usable, hwloc_topology_get_allowed_cpuset(*topology));
    return true;
}

bool qt_this_machine(struct qt_machine *machine, struct qt_error *error) {
    hwloc_topology_t topology;
    hwloc_bitmap_t usable = NULL;
    if (!qt_load_topology(&topology, &usable, error))
        return false;
    const bool ok =
        qt_machine_describe(topology, usable, qt_cpu_quota(""), qt_cpu_features(), machine, error);
    hwloc_bitmap_free(usable);
    hwloc_topology_destroy(topology);
    return ok;
}
