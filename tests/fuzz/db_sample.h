// Small, sound databases for the loader's fuzz target to damage.
#pragma once

// Time i has FIRST_SAMPLES + i samples, and race i is dated FIRST_DATE + i.
enum { SAMPLE_RACES = 6, SAMPLE_TIMES = 4 * SAMPLE_RACES };
enum { FIRST_SAMPLES = 9, FIRST_DATE = 1700000000 };

// With rows for this machine, on small pages, so that most bytes of the file matter.
void write_sample_db(const char *path, int version);
