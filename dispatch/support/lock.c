#include "dispatch/support/lock.h"

#include <stdatomic.h>
#include <time.h>

enum { FORKING = -1 };

// The mutexes that are held or waited for. A fork that waits holds nobody up, since the holder of
// one mutex may be waiting for a thread that needs another.
static atomic_int users;

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

void qt_lock(pthread_mutex_t *mutex) {
    for (int seen = users;; seen = users) {
        if (seen == FORKING)
            pause_briefly();
        else if (atomic_compare_exchange_weak(&users, &seen, seen + 1))
            break;
    }
    pthread_mutex_lock(mutex);
}

void qt_unlock(pthread_mutex_t *mutex) {
    pthread_mutex_unlock(mutex);
    users--;
}

static void before_fork(void) {
    while (!atomic_compare_exchange_strong(&users, &(int){0}, FORKING))
        pause_briefly();
}

static void after_fork(void) {
    users = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}
