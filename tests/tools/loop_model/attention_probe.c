// Calls the kernels of attention on one tile and their tallest panel, each between markers.
//
//     attention_probe HEAD_SIZE VARIANT CACHE_TYPE
//
// The pieces are Q . K and the weights by V, and it prints the multiply-adds of each. Operands are
// zeros.
#include <stdlib.h>
#include <string.h>

#include "tests/tools/loop_model/marks.h"
#include "variants/attention/block.h"

enum { MAX_SIZE = 256, FLOATS = 2 * QT_TILE_CELLS * MAX_SIZE };

static _Alignas(64) float cache[FLOATS], packed[FLOATS], queries[FLOATS], scores[FLOATS];
static _Alignas(64) float sums[FLOATS], decays[QT_TILE_CELLS];

static bool call_kernels(int size, const char *name, const char *type_name) {
    const struct qt_candidate *candidate = qt_candidate_named(&qt_attention_operation, name);
    int type = 0;
    while (type < QT_CACHE_TYPE_COUNT && strcmp(qt_cache_formats[type].name, type_name) != 0)
        type++;
    if (!candidate || candidate->is_handoff || type == QT_CACHE_TYPE_COUNT)
        return false;
    const struct qt_attention_variant *variant = qt_attention_variant_of(candidate);
    struct qt_attention_kernel kernel;
    if (!qt_attention_look_up(variant, qt_attention_format(type, type), &kernel))
        return false;
    const bool is_tiles = variant->family->has_rows_in_lanes;
    const struct qt_attention_steps *steps = is_tiles ? &kernel.tiles : &kernel.stream;

    const uint8_t *cells[QT_TILE_CELLS];
    for (size_t cell = 0; cell < QT_TILE_CELLS; cell++)
        cells[cell] = (const uint8_t *)(cache + cell * MAX_SIZE);
    struct qt_prefetch prefetch = {0};
    const struct qt_attention_panel panel = {
        .cache = {cells, 0, QT_TILE_CELLS, size, type, &prefetch},
        .packed = packed,
        .height = steps->max_height,
        .scores = scores,
        .queries = (const uint32_t *)queries,
        .query_words = kernel.query_words(size),
        .decays = decays,
        .sums = sums};
    const int products = panel.height * (is_tiles ? kernel.lanes : 1) * QT_TILE_CELLS * size;
    printf("products %d\n", products);
    loop_probe_mark();
    if (!is_tiles && steps->pack_keys) // `tiles` packs once for many panels
        steps->pack_keys(&panel.cache, packed);
    steps->score(&panel);
    loop_probe_mark();
    loop_probe_mark();
    steps->accumulate(&panel);
    loop_probe_mark();
    return true;
}

int main(int argc, char **argv) {
    const int size = argc == 4 ? atoi(argv[1]) : 0;
    if (size < 1 || size > MAX_SIZE || size % QT_CACHE_BLOCK) {
        fprintf(stderr, "attention_probe: the head size must be a multiple of 32, up to 256\n");
        return 1;
    }
    if (!call_kernels(size, argv[2], argv[3])) {
        fprintf(stderr, "attention_probe: no %s for %s\n", argv[2], argv[3]);
        return 1;
    }
    dl_iterate_phdr(print_module, NULL);
    return 0;
}
