// Finds the pack file of a model. The hook and the reports both do so through this.
#pragma once

#include "dispatch/packs/file.h"
#include "dispatch/plan/budget.h"

// $XDG_CACHE_HOME/qtune/packs. False without a home.
bool qt_pack_cache_folder(char path[PATH_MAX]);

// Calls `visit` with each pack file in the places where the hook looks, until it returns true.
// Those are QTUNE_PACK_FILE alone, or else the user's cache and the folders of the databases.
bool qt_visit_pack_files(const struct qt_settings *settings,
                         bool (*visit)(const char *path, void *context), void *context);

// A tensor that would like a pack.
struct qt_wanted_pack {
    struct qt_tensor_plan *tensor; // with its first plan
    const char *name;
    uint64_t sample; // from qt_sample_digest

    // Its entry in the file under consideration, or NULL, and the plan that reads that.
    const struct qt_pack_entry *entry;
    const struct qt_plan *plan;
};

struct qt_pack_search {
    struct qt_wanted_pack *wanted;
    size_t count;
    // Has the last word on a file that looks right, or says what is wrong with it. May be NULL.
    bool (*accept)(const struct qt_pack_search *search, const struct qt_pack_file *file,
                   struct qt_error *error);
    int threads; // that it may use

    char path[PATH_MAX];       // of the file that was found
    struct qt_error complaint; // why the likeliest one is not used; "" if there is nothing to say
};

// On success the tensors that the file holds are marked as shared, and have the plans that read it.
bool qt_find_pack_file(const struct qt_settings *settings, struct qt_pack_search *search);
