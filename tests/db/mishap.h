// Misfortunes at a chosen moment, through SQLite's table of system calls. A moment is a call that
// changes a file: a write, a truncation or a removal.
#pragma once

enum mishap {
    NO_MISHAP,
    KILLED,    // by SIGKILL, just before the call
    DISK_FULL, // from then on, a write that would make a file longer is cut short and fails
};

// Counts moments from 0.
void expect_mishap(enum mishap mishap, int moment);
int moments_passed(void);
