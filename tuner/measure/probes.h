// The machine's limits: an operation's arithmetic, and reading from memory.
#pragma once

#include "tuner/measure/pool.h"
#include "tuner/measure/trial.h"

// What the read probe reads, kept between samples. It starts out zeroed.
struct qt_read_buffer {
    uint8_t *bytes;
    size_t share; // of each thread
    int threads;
    struct qt_read_cursor *cursors;
};

void qt_probe_peak(struct qt_pool *pool, const struct qt_request *request, struct qt_reply *reply);

// Reads through the trial's rotation_bytes.
void qt_probe_read(struct qt_pool *pool, struct qt_read_buffer *buffer,
                   const struct qt_request *request, struct qt_reply *reply);

// The names under which a database stores the limits. A multiply-add is two operations.
#define QT_READ_LIMIT "read_bytes_per_second"
struct qt_label qt_peak_limit(const struct qt_peak *peak); // "int8_ops_per_second"
