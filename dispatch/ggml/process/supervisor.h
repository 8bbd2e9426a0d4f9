// What the hook tells the `qtune run` that started its process, so that this can say why nothing
// got faster. It writes to a file in memory, which `qtune run` reads when the program has ended.
#pragma once

#define QT_REPORT_VARIABLE "QTUNE_RUN_MARKER" // the file's path under /proc
#define QT_REPORT_FILE "qtune-run"

// The file holds texts that each end with a zero byte: these two, and paths of loaded files.
#define QT_REPORT_REACHED "reached" // the hook knows the program's ggml
#define QT_REPORT_SETTLED "settled" // the hook speaks for itself from here on

// A process that ends without having sent either lists the files that it had loaded.
void qt_report(const char *text);
