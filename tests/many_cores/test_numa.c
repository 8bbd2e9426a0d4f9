// Two sockets of 64 cores, on a synthetic machine of hwloc's. What qtune asks of the kernel is
// recorded, and from that follows the node of each page of a pack.
#include "dispatch/numa/numa.h"
#include "tests/many_cores/simulation.h"
#include "tests/support/unit.h"
#include "variants/random/random.h"

#include <hwloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// The affinity mask leaves the third socket out.
#define MACHINE "pack:3 [numa] core:64 pu:1"
enum { CORES_PER_NODE = 64, THREADS = 128, HUGE_PAGE = 2 << 20 };

// A pack is never read or written here. It starts in the middle of a huge page, as most do.
#define PACK ((uintptr_t)HUGE_PAGE * 1000 + HUGE_PAGE / 4 * 3)

static struct kernel_record {
    hwloc_membind_policy_t policy;
    bool refuses;
    int pinned_to; // a node
    struct {
        uintptr_t begin, end;
        int node;
    } ranges[64];
    int range_count;
    size_t small_page_bytes;
} record;

int __wrap_hwloc_get_cpubind(hwloc_topology_t topology, hwloc_cpuset_t cpus, int flags) {
    (void)topology, (void)flags;
    return hwloc_bitmap_list_sscanf(cpus, "0-127");
}

int __wrap_hwloc_set_cpubind(hwloc_topology_t topology, hwloc_const_cpuset_t cpus, int flags) {
    (void)topology;
    assert_int_equal(flags, HWLOC_CPUBIND_THREAD);
    assert_int_equal(hwloc_bitmap_weight(cpus), CORES_PER_NODE);
    record.pinned_to = hwloc_bitmap_first(cpus) / CORES_PER_NODE;
    return 0;
}

int __wrap_hwloc_get_membind(hwloc_topology_t topology, hwloc_bitmap_t nodes,
                             hwloc_membind_policy_t *policy, int flags) {
    (void)topology, (void)nodes, (void)flags;
    *policy = record.policy;
    return 0;
}

int __wrap_hwloc_set_area_membind(hwloc_topology_t topology, const void *begin, size_t bytes,
                                  hwloc_const_bitmap_t nodes, hwloc_membind_policy_t policy,
                                  int flags) {
    (void)topology;
    assert_int_equal(policy, HWLOC_MEMBIND_BIND);
    assert_int_equal(flags, HWLOC_MEMBIND_BYNODESET); // and so not strict
    assert_int_equal(hwloc_bitmap_weight(nodes), 1);
    assert_int_equal(((uintptr_t)begin | bytes) % sysconf(_SC_PAGESIZE), 0);
    if (record.refuses)
        return -1;
    assert_in_range(record.range_count, 0, QT_COUNT(record.ranges) - 1);
    record.ranges[record.range_count].begin = (uintptr_t)begin;
    record.ranges[record.range_count].end = (uintptr_t)begin + bytes;
    record.ranges[record.range_count++].node = hwloc_bitmap_first(nodes);
    return 0;
}

int __wrap_madvise(void *begin, size_t bytes, int advice) {
    if ((uintptr_t)begin == PACK && advice == MADV_NOHUGEPAGE)
        record.small_page_bytes = bytes;
    return 0;
}

struct pack {
    const struct team *team;
    size_t tile_bytes, slice_bytes;
};

static struct pack pack_new(const struct team *team, int64_t m, int64_t k, int slices) {
    const struct pack pack = {team, qt_matrix_bytes(QT_Q4_K, QT_PACKED, QT_TILE_ROWS, k),
                              qt_matrix_bytes(QT_Q4_K, QT_PACKED, m, k)};
    record.range_count = 0;
    record.small_page_bytes = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    qt_bind_pack(team->workspace, team->threads, (void *)PACK, pack.slice_bytes, slices);
    return pack;
}

// A page that is not bound lies with the thread that packs its first byte.
static int node_of(const struct pack *pack, uintptr_t address) {
    for (int i = 0; i < record.range_count; i++)
        if (address >= record.ranges[i].begin && address < record.ranges[i].end)
            return record.ranges[i].node;
    const size_t page = address - PACK < record.small_page_bytes ? 4096 : HUGE_PAGE;
    const size_t first = QT_MAX(address / page * page, PACK) - PACK;
    const size_t tile = first % pack->slice_bytes / pack->tile_bytes;
    const size_t tiles = pack->slice_bytes / pack->tile_bytes;
    return pack->team->nodes[((tile + 1) * pack->team->threads - 1) / tiles];
}

static double remote_share(void *context, const struct turn *turn) {
    const struct pack *pack = context;
    const size_t bytes = turn->piece.rows / QT_TILE_ROWS * pack->tile_bytes;
    const uintptr_t first = PACK + turn->product * pack->slice_bytes +
                            turn->piece.first_row / QT_TILE_ROWS * pack->tile_bytes;
    int samples = 0, remote = 0;
    for (size_t at = 0; at < bytes; at += 2048, samples++)
        remote += node_of(pack, first + at) != pack->team->nodes[turn->seat];
    return (double)remote / samples;
}

// Llama 3 8B, and Qwen3 30B-A3B with its 128 experts.
static const struct {
    int m, k, experts;
} shapes[] = {{4096, 4096, 1}, {1024, 4096, 1}, {14336, 4096, 1}, {4096, 14336, 1}, {4096, 2048, 1},
              {512, 2048, 1},  {2048, 4096, 1}, {768, 2048, 128}, {2048, 768, 128}};

// The default variants of AVX2, AVX-512, AMX, Arm's SDOT and POWER10, for many columns.
static const struct blocking prompt_blockings[] = {{16, 4, 4, false},
                                                   {32, 6, 2, false},
                                                   {32, 32, 4, false},
                                                   {16, 12, 2, false},
                                                   {16, 8, 4, false}};

static struct { double busiest, remote_share; } worst;

static void check_targets(const struct team *team, size_t shape, struct blocking blocking, int n) {
    const int m = shapes[shape].m, k = shapes[shape].k, experts = shapes[shape].experts;
    const struct workload workload = workload_new(blocking, m, k, experts, n, 1 + shape);
    struct pack pack = pack_new(team, m, k, experts);
    const struct outcome outcome = simulate(team, &workload, remote_share, &pack);
    const double busiest = outcome.most_work / outcome.mean_work;
    if (busiest > 1.15 || outcome.local_share < 0.95)
        fail_msg("%d of %dx%d, n = %d, tiles of %dx%d: the busiest has %.3f times the mean, and "
                 "%.1f%% is read locally",
                 experts, m, k, n, blocking.rows, blocking.columns, busiest,
                 100 * outcome.local_share);
    worst.busiest = QT_MAX(worst.busiest, busiest);
    worst.remote_share = QT_MAX(worst.remote_share, 1 - outcome.local_share);
}

// No two cores are quite alike: they differ here by up to 4%.
static void check_targets_on(const int *nodes, size_t blockings) {
    struct team team = team_new(THREADS, nodes);
    uint64_t seed = 1;
    for (int seat = 0; seat < THREADS; seat++)
        team.speeds[seat] = 0.98 + 0.0004 * (double)(qt_random(&seed) % 100);
    for (size_t shape = 0; shape < QT_COUNT(shapes); shape++) {
        const struct qt_shape whole =
            qt_matmul_shape(QT_Q4_K, shapes[shape].m, shapes[shape].k, shapes[shape].experts > 1);
        check_targets(&team, shape, (struct blocking){16, 1, 8, qt_matmul_has_few_rows(&whole)}, 1);
        for (size_t i = 0; i < blockings; i++)
            check_targets(&team, shape, prompt_blockings[i], 512);
    }
    print_message("modelled: the busiest thread has at most %.3f times the mean work, and at least "
                  "%.1f%% of the weights are read locally\n",
                  worst.busiest, 100 * (1 - worst.remote_share));
    team_free(&team);
}

static void work_is_even_and_local_under_numa_distribute(void **state) {
    (void)state;
    int nodes[THREADS];
    for (int ith = 0; ith < THREADS; ith++) {
        record.pinned_to = -1;
        qt_distribute_thread(ith);
        nodes[ith] = record.pinned_to;
        assert_int_equal(nodes[ith], ith % 2);
    }
    check_targets_on(nodes, QT_COUNT(prompt_blockings));
}

static void work_is_even_and_local_wherever_the_scheduler_puts_the_threads(void **state) {
    (void)state;
    int nodes[THREADS];
    for (int ith = 0; ith < THREADS; ith++)
        nodes[ith] = ith * 37 % THREADS / CORES_PER_NODE;
    record.pinned_to = -1;
    check_targets_on(nodes, 1);
    assert_int_equal(record.pinned_to, -1);
}

static void a_node_gets_rows_in_proportion_to_its_threads(void **state) {
    (void)state;
    struct team team = team_new(4, (const int[]){1, 0, 1, 1});
    const struct pack pack = pack_new(&team, 4096, 4096, 1);
    assert_int_equal(record.range_count, 2);
    assert_true(record.ranges[0].node == 0 && record.ranges[1].node == 1);
    assert_int_equal(record.ranges[0].begin, PACK);
    assert_int_equal(record.ranges[0].end, PACK + pack.slice_bytes / 4);
    assert_int_equal(record.ranges[1].begin, record.ranges[0].end);
    assert_int_equal(record.ranges[1].end, PACK + pack.slice_bytes);
    assert_int_equal(record.small_page_bytes, 0);
    team_free(&team);
}

static void nothing_is_bound_on_one_node_or_against_the_user_s_policy(void **state) {
    (void)state;
    struct team isolated = team_new(2, (const int[]){1, 1}),
                both = team_new(2, (const int[]){0, 1});
    pack_new(&isolated, 768, 2048, 128);
    assert_int_equal(record.range_count + record.small_page_bytes, 0);
    record.policy = HWLOC_MEMBIND_INTERLEAVE;
    pack_new(&both, 4096, 4096, 1);
    record.policy = HWLOC_MEMBIND_FIRSTTOUCH;
    assert_int_equal(record.range_count + record.small_page_bytes, 0);
    team_free(&isolated);
    team_free(&both);
}

// Hundreds of ranges for each weight would use up the host's mappings.
static void small_pages_stand_in_for_many_experts_and_for_a_refusal(void **state) {
    (void)state;
    struct team team = team_new(2, (const int[]){0, 1});
    struct pack pack = pack_new(&team, 768, 2048, 128);
    assert_int_equal(record.range_count, 0);
    assert_int_equal(record.small_page_bytes, 128 * pack.slice_bytes);
    record.refuses = true;
    pack = pack_new(&team, 4096, 4096, 1);
    record.refuses = false;
    assert_int_equal(record.small_page_bytes, pack.slice_bytes);
    team_free(&team);
}

int main(void) {
    setenv("HWLOC_SYNTHETIC", MACHINE, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_is_even_and_local_under_numa_distribute),
        cmocka_unit_test(work_is_even_and_local_wherever_the_scheduler_puts_the_threads),
        cmocka_unit_test(a_node_gets_rows_in_proportion_to_its_threads),
        cmocka_unit_test(nothing_is_bound_on_one_node_or_against_the_user_s_policy),
        cmocka_unit_test(small_pages_stand_in_for_many_experts_and_for_a_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
