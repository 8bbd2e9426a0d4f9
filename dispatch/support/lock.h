// Mutexes that a child process never finds locked: fork waits until no thread holds one of them.
// Every mutex that qtune has inside a host is taken through these.
#pragma once

#include <pthread.h>

void qt_lock(pthread_mutex_t *mutex);
void qt_unlock(pthread_mutex_t *mutex);
