// Times a stretch of this process's work, and sees how much other processes got in its way.
#pragma once

// In seconds; the last two over all threads together.
struct qt_lap {
    double elapsed;
    double ran;
    double waited; // ready to run, but without a CPU
};

// The threads that will work must be up before the start.
struct qt_lap qt_lap_start(void);
struct qt_lap qt_lap_since(struct qt_lap start);
