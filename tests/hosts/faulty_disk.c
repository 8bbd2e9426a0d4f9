// Preloaded into `qtune pack`. MISHAP names what befalls its file, and with NAMELESS=no the file
// system has no O_TMPFILE.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static bool is_set(const char *name, const char *value) {
    const char *text = getenv(name);
    return text && !strcmp(text, value);
}

EXPORT int open(const char *file, int oflag, ...) {
    const bool nameless = (oflag & O_TMPFILE) == O_TMPFILE;
    va_list arguments;
    va_start(arguments, oflag);
    const int mode = nameless || oflag & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    if (!nameless || !is_set("NAMELESS", "no"))
        return openat(AT_FDCWD, file, oflag, mode);
    errno = EOPNOTSUPP;
    return -1;
}

EXPORT int fstatvfs(int fildes, struct statvfs *buf) {
    (void)fildes;
    *buf = (struct statvfs){.f_frsize = 4096,
                            .f_blocks = 1 << 20,
                            .f_bavail = is_set("MISHAP", "little") ? 9 : 1 << 20};
    return 0;
}

// By now all of the file has been written.
EXPORT int fsync(int fd) {
    if (is_set("MISHAP", "kill"))
        raise(SIGKILL);
    if (!is_set("MISHAP", "full"))
        return fdatasync(fd);
    errno = ENOSPC;
    return -1;
}
