#include "tests/db/mishap.h"

#include <errno.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/dispatch/require.h"

static enum mishap coming;
static int due, passed;

static bool disk_is_full(void) {
    const bool now = passed++ >= due;
    if (now && coming == KILLED)
        raise(SIGKILL);
    return now && coming == DISK_FULL;
}

static ssize_t write_at(int file, const void *bytes, size_t count, off_t offset) {
    struct stat status;
    REQUIRE(!fstat(file, &status));
    if (!disk_is_full() || offset + (off_t)count <= status.st_size)
        return pwrite(file, bytes, count, offset);
    if (passed == due + 1 && count > 1)
        return pwrite(file, bytes, count / 2, offset);
    errno = ENOSPC;
    return -1;
}

static ssize_t write_here(int file, const void *bytes, size_t count) {
    return write_at(file, bytes, count, lseek(file, 0, SEEK_CUR));
}

static int cut(int file, off_t size) {
    disk_is_full();
    return ftruncate(file, size);
}

static int remove_file(const char *path) {
    disk_is_full();
    return unlink(path);
}

void expect_mishap(enum mishap mishap, int moment) {
    coming = mishap;
    due = moment;
    passed = 0;
    // Which call writes depends on how SQLite was built.
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    REQUIRE(!vfs->xSetSystemCall(vfs, "write", (sqlite3_syscall_ptr)write_here) &&
            !vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)write_at) &&
            !vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)write_at) &&
            !vfs->xSetSystemCall(vfs, "ftruncate", (sqlite3_syscall_ptr)cut) &&
            !vfs->xSetSystemCall(vfs, "unlink", (sqlite3_syscall_ptr)remove_file));
}

int moments_passed(void) {
    return passed;
}
