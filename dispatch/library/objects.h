// What the files of the public interface share.
#pragma once

#include "dispatch/packs/store.h"
#include "dispatch/qtune.h"

struct qtune_dispatcher {
    struct qt_planner *planner;
    struct qt_pack_store packs;
    struct qt_error notice;
};

struct qtune_team {
    struct qt_team team;
    int threads;
    // What thread 0 has decided for the current call.
    qtune_status status;
    const struct qt_candidate *variant;
    bool awaits_packing;
    unsigned products; // so far
};
