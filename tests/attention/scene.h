// Problems on read-only operands that touch guard pages, and runs that are held to the reference.
#pragma once

#include "tests/kernels/guarded.h"
#include "tests/support/unit.h"
#include "variants/attention/problem.h"

enum mask_kind {
    MASK_CAUSAL,
    MASK_NONE,
    MASK_WINDOW,    // each token sees the last 40 columns up to its own
    MASK_SLOTS,     // token t sees every third run of 5 columns, from run t % 3 on
    MASK_SCATTERED, // a random half of the columns, and every fifth token none
    MASK_BIASED,    // the same with random biases
    MASK_ONE_HOT,   // token t sees column t % columns
};

// A field that is left 0 takes the default beside it.
struct scene_plan {
    enum qt_cache_type k_type, v_type;
    int k_size, v_size;           // 32; k_size
    int heads, k_heads, v_heads;  // 1; 1; k_heads
    int streams, cache_streams;   // 1; streams
    int mask_heads, mask_streams; // 1; 1
    int n, columns;               // 1; 1
    int cells;                    // columns; if it is given, kv_rows picks cells at random
    enum mask_kind mask;
    bool has_sinks;
    bool v_is_in_k; // as with MLA
    // Heads lie far apart with gaps between cells, and operands start at their guard pages.
    bool is_spaced;
    float scale; // 1 / sqrt(k_size)
    float max_bias, softcap;
};

struct scene {
    struct scene_plan plan;
    struct qt_attention_problem problem;
    size_t outputs;
    struct qt_expected *expected;
    struct scene_buffer {
        void *data;
        size_t bytes;
    } buffers[7];
    int buffer_count;
};

// The operands are random, and may be changed until scene_expect. Cells that no token sees hold
// NaN or infinity.
struct scene scene_new(struct scene_plan plan);
void scene_free(struct scene *scene);

// Makes the operands read-only, and fills in `expected` from the reference.
void scene_expect(struct scene *scene);

// Runs a variant, with rubbish in the scratch and in the output.
void scene_run(const struct scene *scene, const struct qt_attention_variant *variant, int threads);

// Fails the test unless each selected variant is as expected, with the same bits on one thread and
// on `threads`. Then frees the scene.
void scene_check(struct scene *scene, int threads);

// The shell pattern that selects variants by name.
extern const char *variant_pattern;

// The next selected variant from `*index` on that takes the types, or NULL. `*index` starts at 0.
const struct qt_attention_variant *next_variant(const struct qt_attention_problem *problem,
                                                int *index);
