// The pack files in the user's cache: their names, and listing and removing them.
#pragma once

#include "tuner/cli/command.h"

// The path in `folder` for the packs of a model; with NULL, in the cache. `key` is the absolute
// path that tells it from others of that name. Prints an error and returns NULL without a home.
// The caller frees it.
char *qt_pack_path(const char *folder, const char *model, const char *key);

// Lets the hook find a pack file that lies elsewhere, through a link in the cache.
void qt_link_from_cache(const char *model, const char *path);

// Whether an existing path may be replaced or removed: it is a pack file, or what is left of one.
bool qt_is_pack_file(const char *path);

// These return an enum qt_exit.
int qt_list_pack_files(const struct qt_options *options);
// Removes the operands, and from the cache the files of `model`, unless that is NULL, or all.
int qt_remove_pack_files(const struct qt_options *options, const char *model, bool all);
