// Threads of qtune's own inside someone else's program. They take none of its signals.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

bool qt_start_thread(pthread_t *thread, void *(*function)(void *), void *argument);

// Calls the function for each index below `count`, on up to `threads` threads, the caller among
// them. It stops early, and returns false, once a call has returned false.
bool qt_for_each(size_t count, int threads, bool (*function)(size_t index, void *context),
                 void *context);

// How many of `most` threads are worth starting to read so many bytes.
static inline int qt_threads_for(size_t bytes, int most) {
    const size_t shares = bytes / (8 << 20) + 1;
    return shares < (size_t)most ? (int)shares : most;
}
