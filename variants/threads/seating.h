// Renumbers a team's threads so that those of one NUMA node are neighbours.
//
// A thread's new number is its seat. Work that is cut in the order of the seats, such as the rows
// of a pack, then falls to each node in one run, however the host has spread its threads.
#pragma once

enum { QT_MAX_NODES = 64 }; // a team on more is treated as if it were on one

struct qt_seating {
    int threads; // that it is for; 0: nobody is seated, and all count as one node
    int node_count;
    int nodes[QT_MAX_NODES];           // the system's numbers, ascending
    int first_seats[QT_MAX_NODES + 1]; // of each node, and then the number of threads
};

struct qt_workspace;

int qt_current_node(void); // of the calling thread

// Every thread of a team calls this between two runs, and uses the result in place of `ith`. Only
// the first call with this `nth` asks for the threads' nodes and waits for them all. It never moves
// a thread.
int qt_take_seat(struct qt_workspace *workspace, int (*node_of_thread)(void), int ith, int nth);

// Makes the next qt_take_seat look again where the threads are. It must not be called during a run.
void qt_unseat(struct qt_workspace *workspace);

// The seating of a team of `nth`, if that spans several nodes, and else NULL.
const struct qt_seating *qt_seating_of(const struct qt_workspace *workspace, int nth);

// The first seat of the team's node number `index`, or `nth` past its last node.
int qt_first_seat(const struct qt_workspace *workspace, int index, int nth);
