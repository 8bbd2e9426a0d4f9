// The inside of a planner: one machine's rows, indexed for choosing.
#pragma once

#include <string.h>

#include "dispatch/plan.h"

// A product's place among the measurements, in powers of two.
struct qt_place {
    float m, k, n, threads;
    bool experts;
};

struct qt_place qt_place_of(const struct qt_shape *shape, int64_t n, int threads);

// What the usable variants of a cell have between them.
struct qt_coverage {
    uint32_t layouts, features;
};

// The candidates that were timed side by side: one shape, thread count and n. Times are only ever
// compared within a cell.
struct qt_cell {
    const struct qt_timing *timings;
    int count;
    struct qt_place place;
    struct qt_coverage all, forced;
};

// The handoffs follow the registry's variants as candidates.
enum { QT_VECDOT_CANDIDATE, QT_HOST_CANDIDATE, QT_HANDOFF_COUNT };

struct qt_name {
    const char *text;
    int candidate;
};

struct qt_planner {
    struct qt_settings settings;
    struct qt_plan_host host;
    struct qt_planner_status status;
    int threads; // the machine's likeliest count

    struct qt_timing *timings;
    struct qt_cell *cells;
    struct {
        const struct qt_cell *cells;
        int count;
    } formats[QT_FORMAT_COUNT];
    uint32_t *failed_formats; // by candidate, a bit for each format
    struct qt_name names[];   // of all candidates, sorted
};

bool qt_planner_allows(const struct qt_planner *planner, const struct qt_matmul_variant *variant,
                       enum qt_format_id format);
bool qt_planner_allows_handoff(const struct qt_planner *planner, int handoff,
                               enum qt_format_id format);

static inline bool qt_planner_forces(const struct qt_planner *planner, const char *name) {
    const char *prefix = planner->settings.variant;
    return *prefix && !strncmp(name, prefix, strlen(prefix));
}
