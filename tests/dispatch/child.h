// The hook reads its settings once and writes its statistics at exit, so each scenario runs in a
// process of its own.
#pragma once

#include "tests/dispatch/require.h"
#include "tests/support/unit.h"

// A cmocka group's setup and teardown. In between, the current folder is a new and empty one.
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

// Runs a scenario with "NAME=value" settings, and fails the test unless it ends well. Unless they
// say otherwise there is no database, and QTUNE_VARIANT is "standard".
#define RUN(scenario, ...) run_child(scenario, (const char *const[]){__VA_ARGS__, NULL})
#define AS_USUAL "QTUNE_LOG="
// Whether packs are the default depends on the CPU. These are on every one.
#define PACKED_VARIANT "standard/portable/16x4-packed"
#define PACKED "QTUNE_VARIANT=" PACKED_VARIANT
void run_child(void (*scenario)(void), const char *const *settings);

// What the last child left behind.
const char *child_log(void); // its stderr
bool child_wrote_stats(void);
// A number in its statistics, such as "taken" or "handoffs.eval_callback". A name that a nested
// object lacks counts as 0.
int64_t counted(const char *path);
int occurrences(const char *text, const char *part);

// Whether the page at an address is in this process's resident set.
bool is_resident(const void *address);
