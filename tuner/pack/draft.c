#include "tuner/pack/draft.h"

#include "tuner/cli/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define TEMPORARY_PREFIX ".qtune-partial-"

// Whole, aligned writes of this size let the page cache keep the file in huge pages.
enum { BUFFER_BYTES = 8 << 20 };
// The hook trusts no file that another user can write, whatever the umask.
enum { MODE = 0644 };

static const double MIB = 1 << 20;

static bool fail(const struct qt_draft *draft) {
    qt_error("%s: %s", draft->path, strerror(errno));
    return false;
}

bool qt_make_folders(const char *path) {
    char *folder = qt_text("%s", path);
    bool made = true;
    for (char *slash = folder; made && *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        made = !access(folder, F_OK) || !mkdir(folder, 0777) || errno == EEXIST;
    }
    free(folder);
    return made;
}

// A writer holds a lock on its draft for as long as it lives.
static bool is_abandoned(int folder, const char *name) {
    if (strncmp(name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) != 0)
        return false;
    const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const bool abandoned = file >= 0 && !flock(file, LOCK_SH | LOCK_NB);
    if (file >= 0)
        close(file);
    return abandoned;
}

void qt_sweep_folder(const char *folder) {
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (is_abandoned(dirfd(entries), entry->d_name))
            unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
}

static char *temporary_name(const char *path) {
    unsigned long long random = (unsigned long long)getpid();
    if (getrandom(&random, sizeof random, 0) < 0)
        random <<= 32;
    const char *slash = strrchr(path, '/');
    return qt_text("%.*s" TEMPORARY_PREFIX "%016llx", slash ? (int)(slash + 1 - path) : 0, path,
                   random);
}

// A file without a name goes with its writer. Some file systems, such as NFS, have none.
static int create(struct qt_draft *draft, const char *folder) {
    const int file = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, MODE);
    if (file >= 0)
        return file;
    draft->temporary = temporary_name(draft->path);
    return open(draft->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, MODE);
}

static bool reserve(const struct qt_draft *draft, int file, uint64_t bytes) {
    struct statvfs disk;
    if (!fstatvfs(file, &disk) && disk.f_blocks && disk.f_bavail * disk.f_frsize < bytes) {
        qt_error("%s: not enough free space: the packs need %.1f MiB, and there are %.1f",
                 draft->path, (double)bytes / MIB, (double)(disk.f_bavail * disk.f_frsize) / MIB);
        return false;
    }
    return !fallocate(file, 0, 0, (off_t)bytes) || errno == EOPNOTSUPP || fail(draft);
}

bool qt_draft_begin(struct qt_draft *draft, const char *path, uint64_t bytes) {
    *draft = (struct qt_draft){.path = path};
    signal(SIGXFSZ, SIG_IGN); // past `ulimit -f`, a write then fails like any other
    if (!qt_make_folders(path))
        return fail(draft);
    char *copy = qt_text("%s", path);
    const char *folder = dirname(copy);
    qt_sweep_folder(folder);
    const int file = create(draft, folder);
    free(copy);
    if (file < 0)
        return fail(draft);
    flock(file, LOCK_EX);
    draft->file = qt_need(fdopen(file, "w"));
    draft->buffer = qt_need(malloc(BUFFER_BYTES));
    setvbuf(draft->file, draft->buffer, _IOFBF, BUFFER_BYTES);
    return reserve(draft, file, bytes);
}

bool qt_draft_write(struct qt_draft *draft, const void *data, size_t bytes) {
    return fwrite(data, 1, bytes, draft->file) == bytes || fail(draft);
}

bool qt_draft_overwrite_start(struct qt_draft *draft, const void *data, size_t bytes) {
    return (!fseeko(draft->file, 0, SEEK_SET) || fail(draft)) && qt_draft_write(draft, data, bytes);
}

bool qt_draft_publish(struct qt_draft *draft) {
    if (fflush(draft->file) || fsync(fileno(draft->file)))
        return fail(draft);
    if (!draft->temporary) {
        char own[48];
        snprintf(own, sizeof own, "/proc/self/fd/%d", fileno(draft->file));
        draft->temporary = temporary_name(draft->path);
        if (linkat(AT_FDCWD, own, AT_FDCWD, draft->temporary, AT_SYMLINK_FOLLOW))
            return fail(draft);
    }
    return !rename(draft->temporary, draft->path) || fail(draft);
}

void qt_draft_end(struct qt_draft *draft) {
    if (draft->temporary)
        unlink(draft->temporary);
    if (draft->file)
        fclose(draft->file);
    free(draft->temporary);
    free(draft->buffer);
}
