#include "dispatch/ggml/process/status.h"

#include "dispatch/support/lock.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct qt_status unseen = {.layout = QT_STATUS_LAYOUT}, *_Atomic own;
static int descriptor = -1;
static struct stat identity;

static int new_file(void) {
    // Growing a file past this limit would end the process.
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof unseen)
        return -1;
    const int first = memfd_create(QT_STATUS_FILE, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (first < 0)
        return -1;
    // A program without stderr must not find this file in its place.
    const int file = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    if (file < 0)
        return -1;
    if (write(file, &unseen, sizeof unseen) == sizeof unseen && !fchmod(file, S_IRUSR) &&
        !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) && !fstat(file, &identity))
        return file;
    close(file);
    return -1;
}

static struct qt_status *publish(void) {
    QT_EACH_OPERATION (operation)
        snprintf(unseen.operations[qt_operation_index(operation)].name,
                 sizeof unseen.operations->name, "%s", operation->name);
    descriptor = new_file();
    if (descriptor < 0)
        return &unseen;
    void *shared = mmap(NULL, sizeof unseen, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (shared != MAP_FAILED)
        return shared;
    close(descriptor);
    return &unseen;
}

struct qt_status *qt_own_status(void) {
    if (!own) {
        qt_lock(&opening);
        if (!own)
            own = publish();
        qt_unlock(&opening);
    }
    return own;
}

// A child keeps what is known of the database and the weights, and counts its own graphs.
static void leave_parents_status(void) {
    if (own && own != &unseen) {
        memcpy(&unseen, own, sizeof unseen);
        munmap(own, sizeof unseen);
        struct stat now; // the program may have closed the descriptor, and used its number again
        if (!fstat(descriptor, &now) && now.st_dev == identity.st_dev &&
            now.st_ino == identity.st_ino)
            close(descriptor);
    }
    own = NULL;
    unseen.graphs = 0;
    memset(unseen.operations, 0, sizeof unseen.operations);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, leave_parents_status);
}
