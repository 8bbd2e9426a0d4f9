// Progress on stderr: a bar with the time left on a terminal, plain lines elsewhere.
#pragma once

// `share` runs from 0 to 1. Off a terminal, a line is printed only when `step` changes.
void qt_progress(double share, double seconds_left, const char *step);

// Removes the bar. Notes and errors do so themselves.
void qt_progress_clear(void);
