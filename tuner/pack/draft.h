// A file that appears under its name whole or not at all, whatever happens to its writer.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct qt_draft {
    const char *path;
    char *temporary; // its name meanwhile; NULL while it has none
    FILE *file;
    char *buffer;
};

// These print what goes wrong. The first makes the folder, and reserves the bytes in it.
bool qt_draft_begin(struct qt_draft *draft, const char *path, uint64_t bytes);
bool qt_draft_write(struct qt_draft *draft, const void *data, size_t bytes);
bool qt_draft_overwrite_start(struct qt_draft *draft, const void *data, size_t bytes);
bool qt_draft_publish(struct qt_draft *draft);

// Always call this in the end. A draft that was not published is gone afterwards.
void qt_draft_end(struct qt_draft *draft);

// Removes what killed writers have left in a folder.
void qt_sweep_folder(const char *folder);

// Makes the folders that lead to a file; false with errno set.
bool qt_make_folders(const char *path);
