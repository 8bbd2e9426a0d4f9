#include "dispatch/packs/threads.h"

#include <signal.h>
#include <stdatomic.h>

enum { MAX_HELPERS = 63, STACK_BYTES = 1 << 20 };

bool qt_start_thread(pthread_t *thread, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    // The program's thread-local storage comes out of the stack, and may not fit a small one.
    const bool started = !pthread_create(thread, &attributes, function, argument) ||
                         !pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

struct loop {
    size_t count;
    bool (*function)(size_t index, void *context);
    void *context;
    atomic_size_t next;
    atomic_bool failed;
};

static void *take_turns(void *argument) {
    struct loop *loop = argument;
    for (size_t i; !loop->failed && (i = loop->next++) < loop->count;)
        if (!loop->function(i, loop->context))
            loop->failed = true;
    return NULL;
}

bool qt_for_each(size_t count, int threads, bool (*function)(size_t index, void *context),
                 void *context) {
    struct loop loop = {count, function, .context = context};
    pthread_t helpers[MAX_HELPERS];
    int started = 0;
    while (started < MAX_HELPERS && started + 1 < threads && (size_t)started + 1 < count &&
           qt_start_thread(&helpers[started], take_turns, &loop))
        started++;
    take_turns(&loop);
    while (started--)
        pthread_join(helpers[started], NULL);
    return !loop.failed;
}
