#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[] = "/dev/shm/qtune-fuzz-XXXXXX"; // in memory: a run writes millions of files
static char paths[2][128];
static int path_count;

void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s\n", file, line, condition);
    abort();
}

static void remove_scratch(void) {
    for (int i = 0; i < path_count; i++)
        unlink(paths[i]);
    rmdir(folder);
}

const char *fuzz_path(const char *name) {
    if (path_count == 0)
        REQUIRE(mkdtemp(folder) && atexit(remove_scratch) == 0);
    REQUIRE(path_count < 2);
    snprintf(paths[path_count], sizeof paths[0], "%s/%s", folder, name);
    return paths[path_count++];
}

void fuzz_write(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}
