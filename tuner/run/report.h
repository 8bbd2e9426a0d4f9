// Hears from the hook in the program that `qtune run` starts, and says why if it never engaged.
#pragma once

// Returns a descriptor, or -1 if there is nothing to learn: a program that is sure to gain nothing
// is pointed out at once, since a server may never end.
int qt_report_open(const char *program);

// Takes -1 too.
void qt_report_read(int report);
