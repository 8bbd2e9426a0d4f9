#include "dispatch/numa/numa.h"

#include "dispatch/machine/machine.h"
#include "variants/threads/seating.h"

#include <hwloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

// Each bound range becomes a mapping of its own, and Linux allows a process 65530 of those.
enum { MOST_RANGES_PER_PACK = 16 };

static bool has_topology;
static hwloc_topology_t topology;
static hwloc_bitmap_t usable;

static void load(void) {
    has_topology = qt_load_topology(&topology, &usable, &(struct qt_error){0});
}

static bool is_loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return has_topology;
}

static bool user_has_a_policy(hwloc_nodeset_t nodes) {
    hwloc_membind_policy_t policy;
    return !hwloc_get_membind(topology, nodes, &policy,
                              HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) &&
           policy > HWLOC_MEMBIND_FIRSTTOUCH;
}

// The ranges end on small pages, which also keeps a huge page from reaching across two nodes. The
// binding is not strict: when a node is full, its pages come from another.
static bool bind_slice(const struct qt_seating *seating, hwloc_nodeset_t nodes, char *slice,
                       size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (int i = 0; i < seating->node_count; i++) {
        char *begin = slice + bytes * seating->first_seats[i] / seating->threads;
        char *end = slice + bytes * seating->first_seats[i + 1] / seating->threads;
        begin += -(uintptr_t)begin % page;
        end += -(uintptr_t)end % page;
        if (begin < end && (hwloc_bitmap_only(nodes, seating->nodes[i]) ||
                            hwloc_set_area_membind(topology, begin, end - begin, nodes,
                                                   HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET)))
            return false;
    }
    return true;
}

void qt_bind_pack(const struct qt_workspace *workspace, int nth, void *pack, size_t slice_bytes,
                  int64_t slices) {
    const struct qt_seating *seating = qt_seating_of(workspace, nth);
    if (!seating)
        return;
    hwloc_nodeset_t nodes = is_loaded() ? hwloc_bitmap_alloc() : NULL;
    bool settled = false;
    if (nodes) {
        settled = user_has_a_policy(nodes);
        if (!settled && slices * seating->node_count <= MOST_RANGES_PER_PACK) {
            settled = true;
            for (int64_t i = 0; settled && i < slices; i++)
                settled = bind_slice(seating, nodes, (char *)pack + i * slice_bytes, slice_bytes);
        }
        hwloc_bitmap_free(nodes);
    }
    // A page that is not bound lands on the node of the thread that writes it. That is the right
    // node, as long as the page is no larger than a node's share of a slice.
    if (!settled)
        madvise(pack, slices * slice_bytes, MADV_NOHUGEPAGE);
}

// A node that is only memory, such as HBM, has the CPUs of the node before it.
static hwloc_obj_t next_node(hwloc_obj_t before) {
    hwloc_obj_t node = before;
    while ((node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node)))
        if (hwloc_bitmap_intersects(node->cpuset, usable) &&
            !(before && hwloc_bitmap_intersects(node->cpuset, before->cpuset)))
            break;
    return node;
}

void qt_distribute_thread(int ith) {
    int count = 0;
    for (hwloc_obj_t node = NULL; is_loaded() && (node = next_node(node));)
        count++;
    hwloc_cpuset_t cpus = count > 1 ? hwloc_bitmap_alloc() : NULL;
    if (!cpus)
        return;
    hwloc_obj_t node = next_node(NULL);
    for (int i = 0; i < ith % count; i++)
        node = next_node(node);
    if (!hwloc_bitmap_and(cpus, node->cpuset, usable))
        hwloc_set_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(cpus);
}
