#include "dispatch/packs/loans.h"

#include "dispatch/packs/mapping.h"
#include "dispatch/packs/model_index.h"
#include "dispatch/packs/threads.h"
#include "dispatch/support/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// It goes to the watcher alone, and its default action is to be ignored.
#define LEASE_SIGNAL SIGURG

struct source {
    struct source *next;
    struct qt_open_file file;
    // The descriptor with the lease, or -1. It is never mapped, since a mapping would keep the
    // lease alive in a child process that does not watch it.
    int lease;
    struct stat leased; // the file when that was taken
    int loans;
};

enum state { OFFERED, PROVEN, LENT, LOST };

struct loan {
    struct loan *next;
    const void *owner;
    struct source *source;
    const char *data;
    size_t bytes;
    int64_t offset;
    enum state state;
    bool was_recalled;
    bool awaits_file; // it is lent again if the writer leaves its bytes as they were
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct source *sources;
static struct loan *loans;
static pid_t watcher; // its thread id, or 0
static void (*_Atomic report_recall)(size_t bytes, bool lost);

// Moves a new mapping over some pages in one step, so that no reader finds a gap.
static void put_in_place(void *mapping, void *pages, size_t bytes) {
    if (mapping != MAP_FAILED &&
        mremap(mapping, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == MAP_FAILED)
        munmap(mapping, bytes);
}

// Makes the range anonymous memory again, and returns the bytes that this took.
static size_t recall(struct loan *loan, bool keeps_contents) {
    enum { STEP = 32 << 20 };
    const struct qt_page_range range =
        loan->state == LENT || (loan->state == LOST && !keeps_contents)
            ? qt_pages_within(loan->data, loan->bytes)
            : (struct qt_page_range){0};
    for (size_t done = 0; done < range.bytes; done += STEP) {
        const size_t bytes = QT_MIN(range.bytes - done, (size_t)STEP);
        void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (copy != MAP_FAILED && keeps_contents)
            memcpy(copy, range.first + done, bytes);
        put_in_place(copy, range.first + done, bytes);
    }
    loan->was_recalled |= loan->state == LENT;
    loan->state = loan->state == LOST ? LOST : OFFERED;
    return range.bytes;
}

static void end_lease(struct source *source) {
    if (source->lease < 0)
        return;
    fcntl(source->lease, F_SETLEASE, F_UNLCK);
    close(source->lease);
    source->lease = -1;
}

// F_GETLEASE does not tell a lease that is being broken from one that is gone.
static bool has_lease(const struct source *source) {
    char path[48], text[1024] = "";
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", source->lease);
    const int info = open(path, O_RDONLY | O_CLOEXEC);
    const bool has = info >= 0 && read(info, text, sizeof text - 1) > 0 && strstr(text, "LEASE");
    if (info >= 0)
        close(info);
    return has;
}

// The kernel lets a writer in after 45 seconds, as when this process has been stopped.
static bool was_written(const struct source *source) {
    const struct stat *then = &source->leased;
    struct stat now;
    return !has_lease(source) && (fstat(source->lease, &now) || now.st_size != then->st_size ||
                                  now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
                                  now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

// A range that came too late is made inaccessible: to end the program at a read of it is better
// than a wrong number.
static void recall_from(struct source *source) {
    size_t recalled = 0, lost = 0;
    for (struct loan *loan = loans; loan; loan = loan->next) {
        if (loan->source != source)
            continue;
        const bool was_lent = loan->state == LENT;
        if (!was_lent || !was_written(source))
            recall(loan, true);
        if (!was_lent)
            continue;
        const struct qt_page_range range = qt_pages_within(loan->data, loan->bytes);
        loan->awaits_file = loan->state == OFFERED && !was_written(source);
        *(loan->awaits_file ? &recalled : &lost) += range.bytes;
        if (!loan->awaits_file) {
            loan->state = LOST;
            mprotect(range.first, range.bytes, PROT_NONE);
        }
    }
    end_lease(source);
    if (report_recall && recalled + lost)
        report_recall(lost ?: recalled, lost);
}

static bool lend_one_again(void);

static void *watch(void *started) {
    static const struct timespec second = {1, 0}, moment = {0, 1000000};
    watcher = (pid_t)syscall(SYS_gettid);
    sem_post(started);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, LEASE_SIGNAL);
    for (const struct timespec *patience = NULL;;) {
        const bool signalled = sigtimedwait(&signals, NULL, patience) > 0;
        qt_lock(&lock);
        for (struct source *source = sources; source; source = source->next)
            if (source->lease >= 0 && fcntl(source->lease, F_GETLEASE) != F_RDLCK)
                recall_from(source);
        patience = !signalled && lend_one_again() ? &moment : NULL;
        for (const struct loan *loan = loans; loan && !patience; loan = loan->next)
            patience = loan->awaits_file ? &second : NULL;
        qt_unlock(&lock);
    }
    return NULL;
}

static bool start_watcher(void) {
    static sem_t started;
    pthread_t thread;
    if (watcher || sem_init(&started, 0, 0) || !qt_start_thread(&thread, watch, &started))
        return watcher;
    pthread_detach(thread);
    while (sem_wait(&started))
        continue;
    return true;
}

// The kernel refuses while the file is open for writing, and to anyone but its owner and root.
static bool take_lease(struct source *source) {
    if (source->lease >= 0)
        return true;
    const int lease = start_watcher() ? qt_reopen(source->file.descriptor) : -1;
    if (lease < 0)
        return false;
    if (fcntl(lease, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, watcher}) ||
        fcntl(lease, F_SETSIG, LEASE_SIGNAL) || fcntl(lease, F_SETLEASE, F_RDLCK) ||
        fstat(lease, &source->leased)) {
        close(lease);
        return false;
    }
    source->lease = lease;
    return true;
}

static struct source *source_for(int file) {
    struct stat status;
    if (fstat(file, &status))
        return NULL;
    for (struct source *source = sources; source; source = source->next)
        if (source->file.device == status.st_dev && source->file.inode == status.st_ino)
            return source;
    struct source *source = malloc(sizeof *source);
    const int own = source ? qt_reopen(file) : -1;
    if (own < 0) {
        free(source);
        return NULL;
    }
    *source = (struct source){sources, {own, status.st_dev, status.st_ino}, .lease = -1};
    return sources = source;
}

static void leave(struct source *source) {
    if (--source->loans)
        return;
    struct source **link = &sources;
    while (*link != source)
        link = &(*link)->next;
    *link = source->next;
    end_lease(source);
    close(source->file.descriptor);
    free(source);
}

static struct loan *add(const void *owner, const void *data, size_t bytes, int file,
                        int64_t offset) {
    struct loan *loan = malloc(sizeof *loan);
    struct source *source = loan ? source_for(file) : NULL;
    if (!source) {
        free(loan);
        return NULL;
    }
    source->loans++;
    *loan = (struct loan){loans, owner, source, data, bytes, offset, .state = OFFERED};
    return loans = loan;
}

void qt_loan_offer(const void *owner, const void *data, size_t bytes, int file, int64_t offset) {
    qt_lock(&lock);
    add(owner, data, bytes, file, offset);
    qt_unlock(&lock);
}

void qt_loan_guard(const void *owner, const void *mapping, size_t bytes, int file) {
    qt_lock(&lock);
    struct loan *loan = add(owner, mapping, bytes, file, 0);
    if (loan && take_lease(loan->source))
        loan->state = LENT;
    qt_unlock(&lock);
}

static struct loan *loan_around(const char *data, size_t bytes) {
    struct loan *loan = loans;
    while (loan && !(loan->data <= data && data + bytes <= loan->data + loan->bytes))
        loan = loan->next;
    return loan;
}

static bool file_holds(int file, int64_t offset, const char *data, size_t bytes) {
    char chunk[64 << 10];
    for (size_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(file, chunk, QT_MIN(sizeof chunk, bytes - done), offset + (int64_t)done);
        if (got <= 0 || memcmp(chunk, data + done, (size_t)got) != 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

// The loan counts as proven during the comparison, so that a writer who comes meanwhile undoes it.
bool qt_loan_prove(const void *owner, const void *data, size_t bytes) {
    qt_lock(&lock);
    struct loan *loan = loan_around(data, bytes);
    const bool leased =
        loan && loan->owner == owner && loan->state != LOST && take_lease(loan->source);
    const bool compares = leased && loan->state == OFFERED;
    if (compares)
        loan->state = PROVEN;
    qt_unlock(&lock);
    if (!compares)
        return leased;
    const bool same =
        file_holds(loan->source->file.descriptor, loan->offset, loan->data, loan->bytes);
    qt_lock(&lock);
    if (!same)
        loan->state = OFFERED;
    const bool proven = loan->state != OFFERED;
    qt_unlock(&lock);
    return proven;
}

static void lend(struct loan *loan, void *pages, size_t bytes) {
    loan->state = LENT;
    put_in_place(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE,
                      loan->source->file.descriptor,
                      loan->offset + ((const char *)pages - loan->data)),
                 pages, bytes);
}

void qt_loan_lend(void *pages, size_t bytes) {
    qt_lock(&lock);
    struct loan *loan = loan_around(pages, bytes);
    if (loan && (loan->state == PROVEN || loan->state == LENT))
        lend(loan, pages, bytes);
    qt_unlock(&lock);
}

// `touch`, too, opens a file for writing. This lends one range again once its file can be leased,
// and returns false if there was none.
static bool lend_one_again(void) {
    for (struct loan *loan = loans; loan; loan = loan->next) {
        if (!loan->awaits_file || !take_lease(loan->source))
            continue;
        loan->awaits_file = false;
        const struct qt_page_range range = qt_pages_within(loan->data, loan->bytes);
        if (range.bytes &&
            file_holds(loan->source->file.descriptor, loan->offset, loan->data, loan->bytes))
            lend(loan, range.first, range.bytes);
        return true;
    }
    return false;
}

void qt_loan_drop_pages(const void *data, size_t bytes) {
    qt_lock(&lock);
    const struct qt_page_range range = qt_pages_within(data, bytes);
    const struct loan *loan = loan_around(data, bytes);
    if (range.bytes && !(loan && loan->was_recalled))
        madvise(range.first, range.bytes, MADV_DONTNEED);
    qt_unlock(&lock);
}

void qt_loans_recall(const void *data, size_t bytes) {
    const char *begin = data;
    qt_lock(&lock);
    for (struct loan *loan = loans; loan; loan = loan->next)
        if (loan->data < begin + bytes && begin < loan->data + loan->bytes) {
            recall(loan, true);
            loan->awaits_file = false;
        }
    qt_unlock(&lock);
}

// An allocator that keeps the memory must find it anonymous, as it was handed out.
void qt_loans_end(const void *owner) {
    qt_lock(&lock);
    for (struct loan **link = &loans, *loan; (loan = *link);) {
        if (loan->owner != owner) {
            link = &loan->next;
            continue;
        }
        *link = loan->next;
        recall(loan, false);
        leave(loan->source);
        free(loan);
    }
    qt_unlock(&lock);
}

void qt_loans_on_recall(void (*report)(size_t bytes, bool lost)) {
    report_recall = report;
}

// A child process inherits the mappings but not the watcher, so it takes leases of its own. The
// parent holds on to its leases until the child, by closing this pipe, says that it has done so.
static int handover[2];

static void before_fork(void) {
    bool any_lease = false;
    for (const struct source *source = sources; source; source = source->next)
        any_lease |= source->lease >= 0;
    if (!any_lease || pipe2(handover, O_CLOEXEC))
        handover[0] = handover[1] = -1;
}

static void in_parent(void) {
    const int cause = errno; // of a fork that failed
    if (handover[0] >= 0) {
        close(handover[1]);
        while (read(handover[0], &(char){0}, 1) < 0 && errno == EINTR)
            continue;
        close(handover[0]);
    }
    errno = cause;
}

static void in_child(void) {
    watcher = 0;
    for (struct source *source = sources; source; source = source->next) {
        if (source->lease < 0)
            continue;
        close(source->lease);
        source->lease = -1;
        if (take_lease(source))
            continue;
        for (struct loan *loan = loans; loan; loan = loan->next)
            if (loan->source == source)
                recall(loan, true);
    }
    if (handover[0] >= 0) {
        close(handover[0]);
        close(handover[1]);
    }
}

// Being registered first, these run within those of support/lock.c, while nobody has the lock.
__attribute__((constructor(101))) static void prepare_for_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}
