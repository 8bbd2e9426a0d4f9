// Finds the races that are nearest to a shape, in a time that hardly grows with their number.
//
// A series is the races of one format that differ in nothing but their sizes: they have one n, one
// thread count and one coverage. Only a series' nearest race can ever stand for a shape.
#pragma once

#include "dispatch/plan/races.h"

// The races in the order of their series.
struct qt_series_index {
    const struct qt_race **races;
    int *starts; // of each series, and then the end
    int count;   // of series
};

bool qt_series_index_build(struct qt_series_index *index, const struct qt_races *races);
void qt_series_index_free(struct qt_series_index *index);

struct qt_neighbour {
    const struct qt_race *race;
    float distance; // between its shape and the wanted one
    float log_n, log_threads;
    float bytes, wanted_bytes; // of the stored operand: its own, and the wanted shape's
};

// The nearest race of each series of a shape's format, by rising n. Free `at`.
struct qt_neighbours {
    struct qt_neighbour *at;
    int count;
};

bool qt_find_neighbours(const struct qt_series_index *index, const struct qt_shape *shape,
                        struct qt_neighbours *neighbours);

struct qt_race_search {
    int64_t n;
    int threads;
    int64_t least_n, most_n; // that the race may have
    // Its usable variants, or the forced among them, read one of the holds and use all features.
    struct qt_coverage needs;
    bool forced;
};

float qt_distance(const struct qt_shape *a, const struct qt_shape *b);

// Whether a race on one number of threads says anything about the other.
static inline bool qt_are_near_threads(int64_t a, int64_t b) {
    return a <= 2 * b && b <= 2 * a;
}

// NULL if no race will do. One in another regime never does: it has about as many threads, and
// each of them has about as much of the stored operand, or in both more than a core's caches hold.
const struct qt_race *qt_nearest_race(const struct qt_neighbours *neighbours,
                                      const struct qt_race_search *search);
