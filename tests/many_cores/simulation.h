// Plays a product through on a team of any size. The schedule and the sharing out are the real
// ones. Nothing is multiplied: a piece only takes modelled time.
#pragma once

#include "variants/matmul/schedule.h"

enum { MOST_THREADS = 192, MOST_EXPERTS = 128 };

// The arrays are by seat.
struct team {
    struct qt_workspace *workspace;
    int threads;
    int nodes[MOST_THREADS];
    double speeds[MOST_THREADS];
};

// Thread i is on nodes[i], or without `nodes` on node 0. Real threads take the seats.
struct team team_new(int threads, const int *nodes);
void team_free(struct team *team);

// The tiles and blocking of a variant, whether or not this CPU could run it.
struct blocking {
    int rows, columns, stack;
    bool splits_k;
};

struct workload {
    struct blocking blocking;
    int64_t m, k;
    int product_count;
    struct qt_product products[MOST_EXPERTS];
    struct qt_parameters parameters;
};

// With `experts` above 1, each token uses 8 of them, and some are far more popular than others.
struct workload workload_new(struct blocking blocking, int64_t m, int64_t k, int experts,
                             int tokens, uint64_t seed);

// A piece that a thread has taken. It reads this share of the bytes of its rows.
struct turn {
    int seat, product;
    struct qt_matmul_piece piece;
    int parts;
};

// Returns the share of the piece's weights that lie on another node.
typedef double observer_fn(void *context, const struct turn *turn);

struct outcome {
    double work[MOST_THREADS]; // by seat: the time that it would take at speed 1, on its own node
    double mean_work, most_work;
    double time;        // until the last thread is done
    double local_share; // of the weights' bytes that were read
    int most_visits;    // to shares, by one thread in one round
    int rounds;
};

// The observer may be NULL.
struct outcome simulate(const struct team *team, const struct workload *workload,
                        observer_fn *observer, void *context);
