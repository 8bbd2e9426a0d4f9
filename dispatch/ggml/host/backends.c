#include "dispatch/ggml/host/backends.h"

#include "dispatch/ggml/host/names.h"
#include "dispatch/ggml/process/stats.h"
#include "dispatch/support/lock.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 4096, FORECASTS = 64 };

struct observed {
    struct observed *next;
    const struct ggml_backend_sched *sched;
    struct qt_callback callback;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct observed *with_callback;
static bool lost_a_callback; // for want of memory; then any scheduler may have one

// The newest backends. Nothing says when one is freed, so the oldest is overwritten.
static struct forecast {
    const struct ggml_backend *backend;
    int threads;
} forecasts[FORECASTS];
static size_t forecasts_made;

static struct observed **link_to(const struct ggml_backend_sched *sched) {
    struct observed **link = &with_callback;
    while (*link && (*link)->sched != sched)
        link = &(*link)->next;
    return link;
}

struct qt_callback *qt_note_callback(const struct ggml_backend_sched *sched,
                                     struct qt_callback callback) {
    qt_lock(&lock);
    struct observed **link = link_to(sched), *known = *link;
    if (known && !callback.function) {
        *link = known->next;
        free(known);
    } else if (!known && callback.function) {
        if ((*link = malloc(sizeof **link))) {
            **link = (struct observed){.sched = sched};
        } else {
            lost_a_callback = true;
            qt_count_failed_allocation("the list of schedulers");
        }
    }
    struct qt_callback *kept = callback.function && *link ? &(*link)->callback : NULL;
    if (kept)
        *kept = callback;
    qt_unlock(&lock);
    return kept;
}

struct qt_backends qt_backend_alone(const struct qt_host *host, struct ggml_backend *backend) {
    const bool is_cpu = qt_is_named(host->ggml.backend_name(backend), "CPU");
    return (struct qt_backends){.cpu = is_cpu ? backend : NULL, .has_others = !is_cpu};
}

// A scheduler's last backend is its CPU.
struct qt_backends qt_backends_of(const struct qt_host *host, struct ggml_backend_sched *sched) {
    const struct qt_ggml *ggml = &host->ggml;
    const int last = ggml->backend_sched_get_n_backends(sched) - 1;
    struct qt_backends backends =
        qt_backend_alone(host, ggml->backend_sched_get_backend(sched, last));
    backends.sched = sched;
    for (int i = 0; i < last; i++) {
        struct ggml_backend *backend = ggml->backend_sched_get_backend(sched, i);
        if (qt_is_named(ggml->backend_name(backend), "BLAS"))
            backends.blas = backend;
        else
            backends.has_others = true;
    }
    qt_lock(&lock);
    backends.has_callback = lost_a_callback || *link_to(sched);
    backends.has_lost_callback = lost_a_callback;
    qt_unlock(&lock);
    return backends;
}

static struct forecast *forecast_for(const struct ggml_backend *backend) {
    for (size_t i = 0; i < FORECASTS; i++)
        if (forecasts[i].backend == backend)
            return &forecasts[i];
    return NULL;
}

int qt_expected_threads(const struct ggml_backend *backend) {
    qt_lock(&lock);
    const struct forecast *forecast = forecast_for(backend);
    long threads = forecast ? forecast->threads : 0;
    qt_unlock(&lock);
    if (threads < 1)
        threads = sysconf(_SC_NPROCESSORS_ONLN);
    return (int)QT_MIN(QT_MAX(threads, 1), MAX_THREADS);
}

void qt_note_threads(const struct ggml_backend *backend, int threads) {
    qt_lock(&lock);
    struct forecast *forecast = forecast_for(backend);
    if (!forecast)
        forecast = &forecasts[forecasts_made++ % FORECASTS];
    *forecast = (struct forecast){backend, threads};
    qt_unlock(&lock);
}
