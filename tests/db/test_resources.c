// The affinity mask of this process, and the limits of made-up cgroups.
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "dispatch/machine/resources.h"
#include "tests/db/files.h"

static void put(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(text, file) >= 0 && !fclose(file));
}

#define CGROUP "sys/fs/cgroup/"

static void version_2_takes_the_tightest_level(void **state) {
    (void)state;
    assert_true(qt_cpu_quota("v2") == 0 && qt_available_memory("v2") == 0);
    put("v2", "proc/self/cgroup", "0::/jobs/job:7/step\n");
    put("v2", "proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
    put("v2", CGROUP "jobs/job:7/step/cpu.max", "max 100000\n");
    put("v2", CGROUP "jobs/job:7/step/memory.max", "max\n");
    assert_true(qt_cpu_quota("v2") == 0);
    assert_int_equal(qt_available_memory("v2"), 8000 * 1024);

    put("v2", CGROUP "jobs/job:7/cpu.max", "400000 100000\n");
    put("v2", CGROUP "jobs/cpu.max", "125000 50000\n");
    put("v2", CGROUP "others/cpu.max", "1000 100000\n");
    assert_true(qt_cpu_quota("v2") == 2.5);

    put("v2", CGROUP "jobs/memory.max", "5000\n");
    put("v2", CGROUP "jobs/memory.current", "4000\n");
    put("v2", CGROUP "jobs/memory.stat", "anon 1000\ninactive_file 2000\nactive_file 500\n");
    assert_int_equal(qt_available_memory("v2"), 3500);
    put("v2", CGROUP "jobs/memory.high", "1000\n");
    assert_int_equal(qt_available_memory("v2"), 1); // 0 would mean unknown
}

// The path is the host's, but the container's own cgroup is mounted at the top.
static void version_1_in_a_container(void **state) {
    (void)state;
    put("v1", "proc/self/cgroup",
        "5:cpuset:/docker/a\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/\n");
    put("v1", CGROUP "cpu/cpu.cfs_quota_us", "-1\n");
    put("v1", CGROUP "cpu/cpu.cfs_period_us", "100000\n");
    put("v1", CGROUP "memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_true(qt_cpu_quota("v1") == 0 && qt_available_memory("v1") == 0);

    put("v1", CGROUP "cpu/cpu.cfs_quota_us", "150000\n");
    put("v1", CGROUP "memory/memory.limit_in_bytes", "5000\n");
    put("v1", CGROUP "memory/memory.usage_in_bytes", "3000\n");
    put("v1", CGROUP "memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n");
    assert_true(qt_cpu_quota("v1") == 1.5);
    assert_int_equal(qt_available_memory("v1"), 3000);

    // The limit of an ancestor, which the container cannot see.
    put("v1", CGROUP "memory/memory.stat",
        "hierarchical_memory_limit 4000\ntotal_inactive_file 1000\n");
    assert_int_equal(qt_available_memory("v1"), 2000);
}

static void only_nodes_with_cpus_count(void **state) {
    (void)state;
    const char *const file = "sys/devices/system/node/has_cpu";
    assert_false(qt_has_several_nodes("numa"));
    put("numa", file, "10\n");
    assert_false(qt_has_several_nodes("numa"));
    put("numa", file, "0-1\n");
    assert_true(qt_has_several_nodes("numa"));
    put("numa", file, "0,8\n");
    assert_true(qt_has_several_nodes("numa"));
}

static void a_real_mask_changes_the_threads_but_not_the_key(void **state) {
    (void)state;
    struct qt_machine unbound, bound;
    struct qt_error error;
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_done(qt_this_machine(&unbound, &error), error);
    assert_int_equal(unbound.cpus, CPU_COUNT(&all));

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_done(qt_this_machine(&bound, &error), error);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_string_equal(bound.key, unbound.key);
    assert_true(bound.cpus == 1 && bound.thread_count_total == 1);
    assert_int_equal(bound.thread_counts[0].threads, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_takes_the_tightest_level),
        cmocka_unit_test(version_1_in_a_container),
        cmocka_unit_test(only_nodes_with_cpus_count),
        cmocka_unit_test(a_real_mask_changes_the_threads_but_not_the_key),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
