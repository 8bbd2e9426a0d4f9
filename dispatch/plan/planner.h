// A planner has this machine's races, and keeps the plans that it has made from them, so that all
// tensors of a shape share one. Threads may share a planner. Nothing here prints.
#pragma once

#include "dispatch/plan/plan.h"
#include "dispatch/plan/self_check.h"

struct qt_planner;

// Both are NULL only without memory. `mode` is QT_DB_PEEK inside someone else's program, and
// QT_DB_READ in a command. The second reads no database.
struct qt_planner *qt_planner_load(const struct qt_settings *settings,
                                   const struct qt_plan_host *host, enum qt_db_mode mode);
struct qt_planner *qt_planner_untuned(const struct qt_settings *settings,
                                      const struct qt_plan_host *host);
void qt_planner_free(struct qt_planner *planner); // with its plans; takes NULL

const struct qt_races *qt_planner_races(const struct qt_planner *planner);
// The features that no plan uses, although the settings allow them.
struct qt_withheld qt_planner_withheld(const struct qt_planner *planner);

static inline const struct qt_races_status *qt_planner_status(const struct qt_planner *planner) {
    return &qt_planner_races(planner)->status;
}

// The hook must settle a hold while a model loads, before it knows the program's thread count.
enum { QT_LIKELIEST_THREADS = 0 };

// The plan for a shape, with a hold whose pack takes at most `max_pack_bytes` for one slice. It
// takes no lock, and allocates only when it is first asked for that plan. NULL without memory.
const struct qt_plan *qt_planner_plan(struct qt_planner *planner, const struct qt_shape *shape,
                                      int threads, size_t max_pack_bytes);
