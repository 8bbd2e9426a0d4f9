// What the reader's suites share.
#pragma once

#include "tests/gguf/writer.h"
#include "tests/support/unit.h"
#include "tuner/gguf/model.h"

#define TENSORS(array) .tensors = (array), .tensor_count = QT_COUNT(array)

// cmocka fixtures: a test runs in an empty folder of its own.
int enter_scratch(void **state);
int leave_scratch(void **state);
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

// Checks the groups and what is left against lines such as "Q4_K 6x256: 2 in 1728\n" and
// "float F32: 2 in 2048\n", which give tensors and bytes.
void assert_models_read_as(const char *const *paths, int count, const char *expected);
void assert_reads_as(const char *path, const char *expected);

// Checks that the error starts with the path `blamed`, holds `cause`, and ends in advice.
void assert_blames(const char *path, const char *blamed, const char *cause);
void assert_refused(const char *path, const char *cause);

// Writes the small model as STEM-0000N-of-00003.gguf. The first shard has no tensors.
void write_small_shards(const char *stem);
