#include "dispatch/packs/search.h"

#include "db/path.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool qt_pack_cache_folder(char path[PATH_MAX]) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/')
        return snprintf(path, PATH_MAX, "%s/qtune/packs", cache) < PATH_MAX;
    return home && *home && snprintf(path, PATH_MAX, "%s/.cache/qtune/packs", home) < PATH_MAX;
}

static int has_suffix(const struct dirent *entry) {
    return qt_has_pack_suffix(entry->d_name);
}

// A link whose file is gone is no fault.
static bool visit_folder(const char *folder, bool (*visit)(const char *path, void *context),
                         void *context) {
    struct dirent **names;
    const int count = scandir(folder, &names, has_suffix, alphasort);
    bool done = false;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        done = done || (snprintf(path, sizeof path, "%s/%s", folder, names[i]->d_name) < PATH_MAX &&
                        !access(path, F_OK) && visit(path, context));
        free(names[i]);
    }
    if (count >= 0)
        free((void *)names);
    return done;
}

bool qt_visit_pack_files(const struct qt_settings *settings,
                         bool (*visit)(const char *path, void *context), void *context) {
    const char *named = settings->pack_file;
    struct stat status;
    if (!strcasecmp(named, "none"))
        return false;
    if (*named)
        return !stat(named, &status) && S_ISDIR(status.st_mode)
                   ? visit_folder(named, visit, context)
                   : visit(named, context);
    char path[PATH_MAX];
    if (qt_pack_cache_folder(path) && visit_folder(path, visit, context))
        return true;
    memcpy(path, settings->db, sizeof path);
    if ((*path || qt_db_user_path(path)) && visit_folder(dirname(path), visit, context))
        return true;
    snprintf(path, sizeof path, "%s", QT_DB_SYSTEM_PATH);
    return !*settings->db && visit_folder(dirname(path), visit, context);
}

// How sure it is that a file which cannot be used was meant for this model.
enum likelihood { UNRELATED, UNREADABLE, SAME_SHAPES, SAME_SAMPLES };

struct progress {
    struct qt_pack_search *search;
    bool takes_parts; // files that hold only some of the tensors
    bool saw_parts;
    enum likelihood complained_of;
};

static bool pass_over(struct progress *progress, enum likelihood likelihood, const char *path,
                      const char *flaw) {
    if (likelihood > progress->complained_of) {
        progress->complained_of = likelihood;
        qt_fail(&progress->search->complaint, "the pack file %s %s", path, flaw);
    }
    return false;
}

// The entry with a tensor's name and shape, or NULL.
static const struct qt_pack_entry *entry_for(const struct qt_pack_file *file,
                                             const struct qt_wanted_pack *wanted) {
    const struct qt_pack_entry *entry = qt_pack_entry_named(file, wanted->name);
    const struct qt_pack_entry like = qt_new_pack_entry(wanted->name, &wanted->tensor->plan->shape,
                                                        wanted->tensor->slices, QT_HOLD_PACKED);
    return entry && !strcmp(entry->operation, like.operation) &&
                   !strcmp(entry->format, like.format) && entry->slices == like.slices &&
                   !memcmp(entry->sizes, like.sizes, sizeof like.sizes)
               ? entry
               : NULL;
}

// Keeps the entries that the tensors' plans can read, and returns their number.
static size_t choose_plans(const struct qt_pack_search *search, const struct qt_pack_file *file) {
    const uint64_t end = file->table->header.file_bytes;
    size_t count = 0;
    for (struct qt_wanted_pack *at = search->wanted; at < search->wanted + search->count; at++) {
        struct qt_tensor_plan tensor = *at->tensor;
        struct qt_shape shape;
        enum qt_hold hold;
        if (!at->entry || !qt_read_pack_entry(at->entry, &shape, &hold))
            continue;
        at->plan = tensor.plan = qt_planner_plan(tensor.planner, &shape, tensor.threads,
                                                 shape.operation->stored_bytes(&shape, hold));
        const uint64_t offset = at->entry->offset;
        if (at->plan && at->plan->hold == hold && offset % QT_PACK_ALIGNMENT == 0 &&
            offset <= end && qt_pack_bytes(&tensor) <= end - offset)
            count++;
        else
            at->entry = NULL;
    }
    return count;
}

static bool consider(struct progress *progress, const struct qt_pack_file *file) {
    struct qt_pack_search *search = progress->search;
    size_t found = 0, alike = 0;
    for (struct qt_wanted_pack *at = search->wanted; at < search->wanted + search->count; at++) {
        at->entry = entry_for(file, at);
        found += at->entry != NULL;
        alike += at->entry && at->entry->sample == at->sample;
    }
    const bool whole = found == search->count;
    if (!found || alike < found)
        return pass_over(progress, whole ? SAME_SHAPES : UNRELATED, file->path,
                         "was made from other weights");
    progress->saw_parts |= !whole;
    if (whole == progress->takes_parts)
        return false;
    struct qt_error flaw;
    if (qt_pack_file_is_usable(file, &flaw) &&
        (choose_plans(search, file) ||
         qt_fail(&flaw, "has another layout than the plan asks for")) &&
        (!search->accept || search->accept(search, file, &flaw)))
        return true;
    return pass_over(progress, SAME_SAMPLES, file->path, flaw.text);
}

static bool try_file(const char *path, void *context) {
    struct progress *progress = context;
    struct qt_pack_search *search = progress->search;
    struct qt_pack_file file;
    struct qt_error flaw;
    if (!qt_pack_file_open(&file, path, &flaw))
        return pass_over(progress, UNREADABLE, path, flaw.text);
    const bool found = consider(progress, &file);
    for (struct qt_wanted_pack *at = search->wanted; at < search->wanted + search->count; at++) {
        if (found && at->entry) {
            at->tensor->plan = at->plan;
            at->tensor->shared = true;
        }
        at->entry = NULL;
    }
    if (found)
        memcpy(search->path, file.path, sizeof search->path);
    qt_pack_file_close(&file);
    return found;
}

bool qt_find_pack_file(const struct qt_settings *settings, struct qt_pack_search *search) {
    search->path[0] = search->complaint.text[0] = '\0';
    struct progress progress = {.search = search};
    bool found = search->count && qt_visit_pack_files(settings, try_file, &progress);
    progress.takes_parts = true;
    found = found || (progress.saw_parts && qt_visit_pack_files(settings, try_file, &progress));
    if (found)
        search->complaint.text[0] = '\0';
    return found;
}
