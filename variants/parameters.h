// Numbers that depend on the machine and on no format, such as a prefetch distance. They need no
// compiling, and change no bit of a result. The tuner searches them once for each thread count.
#pragma once

enum { QT_MAX_PARAMETERS = 6 };

// One operation's values, in the order in which it lists its parameters. 0 stands for the default.
struct qt_parameters {
    int values[QT_MAX_PARAMETERS];
};
