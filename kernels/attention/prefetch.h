// Fetches the next part of the cache in the order of its addresses, a little between computations.
// The kernels themselves walk across cells, which no hardware prefetcher follows well.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/compiler.h"

enum { QT_PREFETCH_LINE = 64 };

struct qt_prefetch {
    uintptr_t at, end;                        // what is left of the present run of bytes
    const uint8_t *const *next, *const *last; // the cells after it
    size_t span;                              // bytes to fetch of each cell
    unsigned lines;                           // that one call of a kernel should fetch
};

// The lines to fetch at each of a kernel's `turns` calls of qt_prefetch_lines.
QT_INLINE unsigned qt_prefetch_pace(const struct qt_prefetch *p, unsigned turns) {
    return QT_DIV_UP(p->lines, turns);
}

QT_INLINE void qt_prefetch_lines(struct qt_prefetch *p, unsigned lines) {
    uintptr_t at = p->at, end = p->end;
    for (; lines; lines--, at += QT_PREFETCH_LINE) {
        if (__builtin_expect(at >= end, 0)) {
            if (p->next == p->last)
                break;
            end = (uintptr_t)*p->next;
            at = end & -(uintptr_t)QT_PREFETCH_LINE;
            for (; p->next != p->last && (uintptr_t)*p->next == end; p->next++)
                end += p->span;
            p->end = end;
        }
        __builtin_prefetch((const void *)at, 0, 2);
    }
    p->at = at;
}

QT_INLINE void qt_prefetch_bytes(const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += QT_PREFETCH_LINE)
        __builtin_prefetch((const char *)from + i);
}
