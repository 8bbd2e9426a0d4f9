// How a run is cut into pieces for the threads, and where things lie in the scratch.
//
// A group is the heads that share a head of K and of V. A block is some tokens and some groups of
// one stream. A piece is a block and one split of the columns.
//
// Only the splits, and with `stream` the tokens of a block, decide how a result is rounded. They
// depend on the problem alone. The rest is fitted to the number of threads.
#pragma once

#include "variants/attention/variant.h"

enum { QT_MAX_SPLITS = 64 };

// Floats from the start of a group's scratch.
struct qt_group_layout {
    size_t queries, sums, maxima, totals, decays, scores, end;
};

struct qt_division {
    int group_heads, groups;
    int block_tokens; // the last block may have fewer
    int64_t token_blocks;
    int group_ranges; // the groups are spread evenly over this many blocks
    int splits;
    int64_t pieces;
    int tile_width;

    int query_words, sum_floats; // of one row
    int partial_floats;          // of a split's result for one row: its sums, maximum and total
    struct qt_group_layout layout;
    int max_block_groups; // at any number of threads
    size_t partial_bytes; // at any depth
};

// The problem has at least one token.
struct qt_division qt_divide(const struct qt_attention_variant *variant,
                             const struct qt_attention_kernel *kernel,
                             const struct qt_attention_problem *problem, int threads);
