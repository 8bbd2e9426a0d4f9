// Keys and thread counts on hwloc's synthetic machines.
#include <hwloc.h>
#include <stdio.h>
#include <string.h>

#include "kernels/cpu.h"
#include "tests/db/files.h"

// CPUs of one kind. Synthetic machines are symmetric, so their caches are resized afterwards.
struct kind {
    const char *cpus;
    char *info, *value;
    uint64_t l1_kib, l2_kib;
};

struct model {
    const char *layout;
    const char *present; // the CPUs to keep, or NULL
    const char *info, *value;
    struct kind kinds[3]; // the slowest first
};

#define POWER_CORES "l2:1(size=2097152) l1d:1(size=32768) core:1"
static const struct model power10 = {"pack:1 l3:15(size=8388608) " POWER_CORES " pu:8",
                                     .info = "CPUModel",
                                     .value = "POWER10 (architected), altivec supported"};

static const struct model two_sockets = {
    "pack:2 [numa] l3:1(size=62914560) l2:24(size=2097152) l1d:1(size=49152) core:1 pu:2",
    .info = "CPUModel", .value = "Xeon"};

// Eight P cores with two threads, and eight E cores with one.
static const struct model intel = {
    "pack:1 l3:1(size=31457280) l2:16 l1d:1 core:1 pu:2",
    "0-16,18,20,22,24,26,28,30",
    "CPUModel",
    "Core i9",
    {{"16-31", "CoreType", "IntelAtom", 32, 2048}, {"0-15", "CoreType", "IntelCore", 48, 1280}}};

// As on many boards, the kernel knows no caches.
static const struct model big_little = {
    "pack:1 core:8 pu:1",
    NULL,
    "CPUPart",
    "0xd05",
    {{"0-3", "LinuxCapacity", "414", 0, 0}, {"4-7", "LinuxCapacity", "1024", 0, 0}}};

static void add_kind(hwloc_topology_t topology, const struct kind *kind, int rank) {
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(cpus, kind->cpus);
    struct hwloc_info_s info = {kind->info, kind->value};
    if (kind->info)
        assert_int_equal(hwloc_cpukinds_register(topology, cpus, rank, 1, &info, 0), 0);
    for (hwloc_obj_t l2 = NULL;
         (l2 = hwloc_get_next_obj_inside_cpuset_by_type(topology, cpus, HWLOC_OBJ_L2CACHE, l2));) {
        l2->attr->cache.size = kind->l2_kib << 10;
        l2->first_child->attr->cache.size = kind->l1_kib << 10;
    }
    hwloc_bitmap_free(cpus);
}

static bool try_describe(const struct model *model, const char *mask, double quota,
                         uint32_t features, struct qt_machine *machine) {
    hwloc_topology_t topology;
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    REQUIRE(!hwloc_topology_init(&topology) &&
            !hwloc_topology_set_synthetic(topology, model->layout) &&
            !hwloc_topology_load(topology));
    hwloc_obj_add_info(hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0), model->info,
                       model->value);
    for (int i = 0; i < 3 && model->kinds[i].cpus; i++)
        add_kind(topology, &model->kinds[i], i);
    if (model->present)
        REQUIRE(!hwloc_bitmap_list_sscanf(cpus, model->present) &&
                !hwloc_topology_restrict(topology, cpus, 0));
    REQUIRE(!hwloc_bitmap_list_sscanf(cpus, mask));
    struct qt_error error;
    const bool ok = qt_machine_describe(topology, cpus, quota, features, machine, &error);
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(topology);
    return ok;
}

enum { FEATURES = QT_CPU_NEON | QT_CPU_SDOT };

static struct qt_machine describe(const struct model *model, const char *mask, double quota) {
    struct qt_machine machine;
    assert_true(try_describe(model, mask, quota, FEATURES, &machine));
    return machine;
}

#define ALL "0-1023"

// No mask or quota may change the key.
static void assert_threads(const struct model *model, const char *mask, double quota,
                           const char *expected) {
    const struct qt_machine machine = describe(model, mask, quota), whole = describe(model, ALL, 0);
    char counts[128] = "";
    for (int i = 0, used = 0; i < machine.thread_count_total; i++)
        used += sprintf(counts + used, i ? " %d" : "%d", machine.thread_counts[i].threads);
    assert_string_equal(counts, expected);
    assert_string_equal(machine.key, whole.key);
}

// Shipped files depend on these texts.
static void assert_identity(const struct model *model, const char *expected) {
    const struct qt_machine machine = describe(model, ALL, 0);
    char key[QT_ID_SIZE];
    qt_text_id(expected, key);
    assert_string_equal(machine.identity, expected);
    assert_string_equal(machine.key, key);
}

static void power10_with_smt8(void **state) {
    (void)state;
    assert_identity(&power10,
                    "POWER10 (architected), altivec supported; neon sdot; core L1=32K L2=2048K L3");
    assert_threads(&power10, ALL, 0, "15 30 60 120 7");
    assert_threads(&power10, "0-7", 0, "1 2 4 8");
    assert_threads(&power10, "0,8,16,24", 0, "4");
    assert_threads(&power10, "0-2,8", 0, "2 3 4");
    assert_threads(&power10, ALL, 40, "15 30 40 7");
    assert_int_equal(describe(&power10, "0-15", 0).cache_bytes, 16 << 20);
}

static void two_sockets_with_smt2(void **state) {
    (void)state;
    assert_identity(&two_sockets, "Xeon; neon sdot; core L1=48K L2=2048K L3");
    assert_threads(&two_sockets, ALL, 0, "48 96 24");
    assert_threads(&two_sockets, "0-47", 0, "24 48 12");
    assert_threads(&two_sockets, "36-51", 0, "8 16 6 4");
    const struct qt_machine both = describe(&two_sockets, ALL, 0),
                            one = describe(&two_sockets, "48-95", 0);
    assert_true(both.cpus == 96 && both.cores == 48 && both.numa_nodes == 2);
    assert_true(one.cpus == 48 && one.cores == 24 && one.numa_nodes == 1);
    assert_int_equal(both.cache_bytes, 120 << 20);
    assert_int_equal(one.cache_bytes, 60 << 20);
    assert_string_equal(both.thread_counts[2].reason, "one NUMA node's cores");
}

static void memory_without_cores_of_its_own_is_no_node(void **state) {
    (void)state;
    const struct model hbm = {"pack:2 [numa] [numa] core:4 pu:1", .info = "CPUModel",
                              .value = "Max"};
    assert_int_equal(describe(&hbm, ALL, 0).numa_nodes, 2);
}

static void intel_p_and_e_cores(void **state) {
    (void)state;
    static const char identity[] =
        "Core i9; neon sdot; core L1=32K L2=2048K L3; core L1=48K L2=1280K L3";
    assert_identity(&intel, identity);
    assert_threads(&intel, ALL, 0, "8 16 24");
    assert_threads(&intel, "0-15", 0, "8 16 4");
    assert_threads(&intel, "16-31", 0, "8 4");
    assert_threads(&intel, "0-11,16,18", 0, "6 8 14");
    assert_int_equal(describe(&intel, ALL, 0).core_kinds, 2);

    // Other versions of hwloc and Linux know a capacity in place of a type, or nothing.
    struct model other = intel;
    other.kinds[0].info = other.kinds[1].info = "LinuxCapacity";
    other.kinds[0].value = "600";
    other.kinds[1].value = "1024";
    assert_identity(&other, identity);
    other.kinds[0].info = other.kinds[1].info = NULL;
    assert_identity(&other, identity);
    assert_threads(&other, ALL, 0, "16 24");
}

static void arm_big_and_little_cores(void **state) {
    (void)state;
    assert_identity(&big_little, "CPU 0xd05; neon sdot; core; little");
    assert_threads(&big_little, ALL, 0, "4 8");
    assert_threads(&big_little, "0-3", 0, "4");
    assert_threads(&big_little, "2-7", 0, "4 6");
    assert_string_equal(describe(&big_little, ALL, 0).thread_counts[0].reason, "the faster cores");

    const struct model with_prime = {"pack:1 l2:8 l1d:1 core:1 pu:1",
                                     NULL,
                                     "CPUPart",
                                     "0xd46",
                                     {{"0-3", "LinuxCapacity", "261", 32, 128},
                                      {"4-6", "LinuxCapacity", "861", 32, 512},
                                      {"7", "LinuxCapacity", "1024", 64, 1024}}};
    assert_threads(&with_prime, ALL, 0, "4 8");
}

// Favoured cores turbo higher, and differ from chip to chip.
static void like_cores_at_other_frequencies_are_one_kind(void **state) {
    (void)state;
    struct model favoured = two_sockets;
    favoured.kinds[0] = (struct kind){"0-63", "FrequencyMaxMHz", "3800", 48, 2048};
    favoured.kinds[1] = (struct kind){"64-95", "FrequencyMaxMHz", "4000", 48, 2048};
    assert_identity(&favoured, "Xeon; neon sdot; core L1=48K L2=2048K L3");
    assert_threads(&favoured, ALL, 0, "48 96 24");
}

static void a_quota_caps_every_count(void **state) {
    (void)state;
    assert_threads(&two_sockets, ALL, 4, "4");
    assert_threads(&two_sockets, ALL, 2.5, "2");
    assert_threads(&two_sockets, ALL, 0.3, "1");
    assert_threads(&two_sockets, ALL, 500, "48 96 24");
    assert_threads(&two_sockets, "0-7", 6, "4 6");
    assert_threads(&intel, ALL, 12, "8 12");
    assert_string_equal(describe(&two_sockets, ALL, 4).thread_counts[0].reason,
                        "the cgroup's CPU quota");
}

static void sizes_of_one_type_share_a_key_and_other_types_do_not(void **state) {
    (void)state;
    struct model other = two_sockets;
    other.layout = "pack:1 l3:1(size=8388608) l2:2(size=2097152) l1d:1(size=49152) core:1 pu:1";
    const struct qt_machine large = describe(&two_sockets, ALL, 0);
    struct qt_machine machine = describe(&other, ALL, 0);
    assert_string_equal(machine.key, large.key);
    assert_true(try_describe(&other, ALL, 0, QT_CPU_AVX2, &machine));
    assert_string_not_equal(machine.key, large.key);
    other.layout = "pack:1 l3:1(size=8388608) l2:2(size=1048576) l1d:1(size=49152) core:1 pu:1";
    machine = describe(&other, ALL, 0);
    assert_string_not_equal(machine.key, large.key);
    assert_false(try_describe(&other, "64-127", 0, FEATURES, &machine));
}

// Version 1 files were keyed before any other feature was known.
static void a_feature_that_a_later_release_uses_keeps_the_key(void **state) {
    (void)state;
    struct qt_machine machine;
    assert_true(try_describe(&two_sockets, ALL, 0, UINT32_MAX, &machine));
    assert_string_equal(machine.identity,
                        "Xeon; avx2 avxvnni avx512bw avx512vnni gfni neon sdot i8mm sve sve-i8mm "
                        "vsx power9 mma; core L1=48K L2=2048K L3");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power10_with_smt8),
        cmocka_unit_test(two_sockets_with_smt2),
        cmocka_unit_test(memory_without_cores_of_its_own_is_no_node),
        cmocka_unit_test(intel_p_and_e_cores),
        cmocka_unit_test(arm_big_and_little_cores),
        cmocka_unit_test(like_cores_at_other_frequencies_are_one_kind),
        cmocka_unit_test(a_quota_caps_every_count),
        cmocka_unit_test(sizes_of_one_type_share_a_key_and_other_types_do_not),
        cmocka_unit_test(a_feature_that_a_later_release_uses_keeps_the_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
