// The machine's limits: int8 arithmetic and reading from memory.
#pragma once

#include "tuner/measure/crew.h"
#include "tuner/measure/trial.h"

// What the read probe reads, kept between samples. It starts out zeroed.
struct qt_read_pool {
    uint8_t *bytes;
    size_t share; // of each thread
    int threads;
    struct qt_read_cursor *cursors;
};

void qt_probe_peak(struct qt_crew *crew, const struct qt_request *request, struct qt_reply *reply);

// Reads through the subject's rotation_bytes.
void qt_probe_read(struct qt_crew *crew, struct qt_read_pool *pool,
                   const struct qt_request *request, struct qt_reply *reply);

void qt_read_pool_release(struct qt_read_pool *pool);
