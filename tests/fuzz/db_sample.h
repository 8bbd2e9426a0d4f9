// A small, sound database for the loader's fuzz target to damage.
#pragma once

enum { SAMPLE_ROWS = 24 };

// With rows for this machine, on small pages, so that most bytes of the file matter.
void write_sample_db(const char *path);
