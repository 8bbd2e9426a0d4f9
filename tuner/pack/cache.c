#include "tuner/pack/cache.h"

#include "db/id.h"
#include "db/path.h"
#include "dispatch/packs/search.h"
#include "tuner/cli/output.h"
#include "tuner/pack/draft.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double MIB = 1 << 20;

char *qt_pack_path(const char *folder, const char *model, const char *key) {
    char cache[PATH_MAX], id[QT_ID_SIZE];
    if (!folder && !qt_pack_cache_folder(cache)) {
        qt_error("there is no cache without HOME or XDG_CACHE_HOME; name a file with --output");
        return NULL;
    }
    const char *slash = strrchr(model, '/'), *name = slash ? slash + 1 : model;
    const char *dot = strrchr(name, '.');
    const int length = (int)(dot && !strcmp(dot, ".gguf") ? (size_t)(dot - name) : strlen(name));
    qt_text_id(key, id);
    return qt_text("%s/%.*s-%s" QT_PACK_SUFFIX, folder ? folder : cache, QT_MIN(length, 200), name,
                   id);
}

// Also removes the links whose files are gone.
static void tidy_cache(void) {
    char cache[PATH_MAX];
    DIR *entries = qt_pack_cache_folder(cache) ? opendir(cache) : NULL;
    if (!entries)
        return;
    qt_sweep_folder(cache);
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (qt_has_pack_suffix(entry->d_name) &&
            fstatat(dirfd(entries), entry->d_name, &status, 0) && errno == ENOENT)
            unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
}

static bool is_same_file(const char *path, void *other) {
    return qt_same_file(path, other);
}

static struct qt_settings cache_alone(void) {
    struct qt_settings settings = {0};
    if (!qt_pack_cache_folder(settings.pack_file) || access(settings.pack_file, F_OK))
        strcpy(settings.pack_file, "none");
    return settings;
}

void qt_link_from_cache(const char *model, const char *path) {
    char cache[PATH_MAX], target[PATH_MAX];
    const struct qt_settings settings = cache_alone();
    tidy_cache();
    if (!realpath(path, target) || qt_visit_pack_files(&settings, is_same_file, target))
        return;
    char *link = qt_pack_cache_folder(cache) ? qt_pack_path(cache, model, target) : NULL;
    if (!link || !qt_make_folders(link) || (symlink(target, link) && errno != EEXIST))
        qt_note("the cache cannot take a link to it, so name it in QTUNE_PACK_FILE");
    free(link);
}

bool qt_is_pack_file(const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return false;
    char magic[sizeof QT_PACK_MAGIC] = "", real[PATH_MAX];
    FILE *file = fopen(path, "rbe");
    const bool has_magic =
        file && fread(magic, sizeof magic - 1, 1, file) && !strcmp(magic, QT_PACK_MAGIC);
    if (file)
        fclose(file);
    return has_magic || !status.st_size || (realpath(path, real) && qt_has_pack_suffix(real));
}

static bool describe(const char *path, void *files) {
    char real[PATH_MAX];
    path = realpath(path, real) ? real : path;
    json_t *name = qt_json_text(path);
    for (size_t i = 0; i < json_array_size(files); i++)
        if (json_equal(name, json_object_get(json_array_get(files, i), "path"))) {
            json_decref(name);
            return false;
        }
    struct qt_pack_file file;
    struct qt_error flaw;
    const bool opened = qt_pack_file_open(&file, path, &flaw);
    const bool usable = opened && qt_pack_file_is_usable(&file, &flaw);
    json_array_append_new(files,
                          json_pack("{s:o, s:I, s:o, s:I, s:o}", "path", name, "bytes",
                                    (json_int_t)file.status.st_size, "model",
                                    qt_json_text(opened ? file.table->header.model : NULL),
                                    "weights", (json_int_t)(opened ? file.table->header.count : 0),
                                    "flaw", qt_json_text(usable ? NULL : flaw.text)));
    qt_pack_file_close(&file);
    return false;
}

static const char *text_of(const json_t *file, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(file, key));
    return text ? text : otherwise;
}

static double mebibytes_of(const json_t *file) {
    return json_number_value(json_object_get(file, "bytes")) / MIB;
}

int qt_list_pack_files(const struct qt_options *options) {
    struct qt_settings settings;
    struct qt_error complaint;
    if (!qt_settings_read(&settings, &complaint))
        qt_note("%s", complaint.text);
    if (options->db)
        snprintf(settings.db, sizeof settings.db, "%s", options->db);
    json_t *files = qt_need(json_array());
    qt_visit_pack_files(&settings, describe, files);
    if (options->json) {
        qt_print_json(json_pack("{s:o}", "files", files));
        return QT_EXIT_DONE;
    }
    struct qt_table *table = qt_table_new("file|>MiB|made from|note");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        qt_table_cell(table, "%s", text_of(file, "path", ""));
        qt_table_figure(table, mebibytes_of(file), 1, "");
        qt_table_cell(table, "%s", text_of(file, "model", "-"));
        qt_table_cell(table, "%s", text_of(file, "flaw", "-"));
    }
    if (!json_array_size(files))
        qt_note("there are no pack files; `qtune pack --model FILE` writes one");
    (json_array_size(files) ? qt_table_print : qt_table_free)(table);
    json_decref(files);
    return QT_EXIT_DONE;
}

struct removal {
    const char *model, *models_path; // NULL: every file
    json_t *removed;
    bool failed;
};

// Through a link it removes the file; the link goes when the cache is tidied.
static void remove_file(struct removal *removal, const char *path) {
    char real[PATH_MAX];
    const bool exists = realpath(path, real);
    if (exists && !qt_is_pack_file(real)) {
        removal->failed = qt_error("%s is no pack file", path);
        return;
    }
    json_t *described = qt_need(json_array());
    if (exists)
        describe(real, described);
    if (!exists || unlink(real))
        removal->failed = qt_error("%s: %s", path, strerror(errno));
    else
        json_array_extend(removal->removed, described);
    json_decref(described);
}

static bool remove_if_meant(const char *path, void *context) {
    struct removal *removal = context;
    struct qt_pack_file file;
    const bool opened = qt_pack_file_open(&file, path, &(struct qt_error){""});
    if (!removal->model || !strcmp(path, removal->models_path) ||
        (opened && !strcmp(file.table->header.model, removal->model)))
        remove_file(removal, path);
    qt_pack_file_close(&file);
    return false;
}

int qt_remove_pack_files(const struct qt_options *options, const char *model, bool all) {
    char *models_path = model ? qt_pack_path(NULL, model, model) : NULL;
    if (model && !models_path)
        return QT_EXIT_FAILED;
    struct removal removal = {model, models_path, .removed = qt_need(json_array())};
    for (int i = 0; i < options->operand_count; i++)
        remove_file(&removal, options->operands[i]);
    const struct qt_settings settings = cache_alone();
    if (model || all)
        qt_visit_pack_files(&settings, remove_if_meant, &removal);
    tidy_cache();
    free(models_path);

    if (!json_array_size(removal.removed) && !removal.failed)
        qt_note("the cache has no such pack file");
    for (size_t i = 0; !options->json && i < json_array_size(removal.removed); i++) {
        const json_t *file = json_array_get(removal.removed, i);
        qt_line("Removed %s (%.1f MiB).", text_of(file, "path", ""), mebibytes_of(file));
    }
    if (options->json)
        qt_print_json(json_pack("{s:O}", "removed", removal.removed));
    json_decref(removal.removed);
    return removal.failed ? QT_EXIT_FAILED : QT_EXIT_DONE;
}
