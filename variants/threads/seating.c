#include "variants/threads/seating.h"

#include "variants/threads/team.h"

#include <limits.h>
#include <sched.h>

int qt_current_node(void) {
    unsigned cpu, node;
    return getcpu(&cpu, &node) ? 0 : (int)node;
}

static int lowest_node_above(const struct qt_member *members, int nth, int node) {
    int lowest = INT_MAX;
    for (int i = 0; i < nth; i++)
        if (members[i].node > node)
            lowest = QT_MIN(lowest, members[i].node);
    return lowest;
}

static void arrange(struct qt_seating *seating, struct qt_member *members, int nth) {
    int seat = 0, count = 0;
    for (int node = -1; seat < nth; count++) {
        node = lowest_node_above(members, nth, node);
        if (count < QT_MAX_NODES) {
            seating->nodes[count] = node;
            seating->first_seats[count] = seat;
        }
        for (int i = 0; i < nth; i++)
            if (members[i].node == node)
                members[i].seat = seat++;
    }
    seating->node_count = count <= QT_MAX_NODES ? count : 1;
    seating->first_seats[seating->node_count] = seating->threads = nth;
}

int qt_take_seat(struct qt_workspace *workspace, int (*node_of_thread)(void), int ith, int nth) {
    if (workspace->threads < nth) // an operation without scratch reserves nothing
        return ith;
    struct qt_member *members = workspace->counters->members;
    if (workspace->seating.threads != nth) {
        members[ith].node = node_of_thread();
        qt_barrier(workspace, nth);
        if (ith == 0)
            arrange(&workspace->seating, members, nth);
        qt_barrier(workspace, nth);
    }
    return workspace->seating.node_count > 1 ? members[ith].seat : ith;
}

void qt_unseat(struct qt_workspace *workspace) {
    workspace->seating.threads = 0;
}

const struct qt_seating *qt_seating_of(const struct qt_workspace *workspace, int nth) {
    const struct qt_seating *seating = &workspace->seating;
    return seating->threads == nth && seating->node_count > 1 ? seating : NULL;
}

int qt_first_seat(const struct qt_workspace *workspace, int index, int nth) {
    const struct qt_seating *seating = qt_seating_of(workspace, nth);
    if (seating)
        return seating->first_seats[QT_MIN(index, seating->node_count)];
    return index ? nth : 0;
}
