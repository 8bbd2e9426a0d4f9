// The tile instructions in plain C, after their descriptions in Intel's manual. Where the CPU
// would fault, the model names the rule that was broken and raises the signal that Linux would.
#include "kernels/x86/amx/instructions.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/x86_model/bf16.h"
#include "tests/x86_model/model.h"

enum { LANES = QT_TMM_ROW_BYTES / 4 };

union row {
    uint8_t bytes[QT_TMM_ROW_BYTES];
    uint16_t halves[2 * LANES];
    uint32_t ints[LANES];
    float floats[LANES];
};

static _Thread_local struct qt_tile_config current;
static _Thread_local union row tiles[QT_TMM_COUNT][QT_TMM_ROWS];

static void require(bool holds, int fault, const char *rule) {
    if (holds)
        return;
    (void)fprintf(stderr, "AMX model: %s\n", rule);
    (void)raise(fault);
    abort();
}

void tile_release(void) {
    memset(&current, 0, sizeof current);
    memset(tiles, 0, sizeof tiles);
}

void tile_load_config(const struct qt_tile_config *config) {
    tile_release();
    if (config->palette == 0)
        return;
    require(config->palette == 1, SIGSEGV, "there are only palettes 0 and 1");
    for (size_t i = 0; i < sizeof config->reserved; i++)
        require(!config->reserved[i], SIGSEGV, "reserved bytes must be 0");
    for (size_t t = 0; t < sizeof config->rows; t++) {
        const int rows = config->rows[t], bytes = config->row_bytes[t];
        require(t < QT_TMM_COUNT || (!rows && !bytes), SIGSEGV, "there are only 8 tiles");
        require(rows <= QT_TMM_ROWS, SIGSEGV, "a tile has at most 16 rows");
        require(bytes <= QT_TMM_ROW_BYTES, SIGSEGV, "a row has at most 64 bytes");
        require(!rows == !bytes, SIGSEGV, "a tile has both rows and bytes, or neither");
    }
    current = *config;
}

void tile_store_config(struct qt_tile_config *config) {
    *config = current;
}

static void require_tile(int tile) {
    require(current.palette, SIGILL, "the tiles are not configured");
    require(tile >= 0 && tile < QT_TMM_COUNT && current.rows[tile], SIGILL, "no such tile");
    require(model_is_permitted(), SIGILL, "the process has no permission for tile data");
}

static void require_whole_lanes(int tile) {
    require_tile(tile);
    require(current.row_bytes[tile] % 4 == 0, SIGILL, "a row must be a multiple of 4 bytes");
}

void tile_zero(int tile) {
    require_tile(tile);
    memset(tiles[tile], 0, sizeof tiles[tile]);
    current.start_row = 0;
}

// An interrupted load or store resumes from start_row.
static int take_start_row(int tile) {
    const int first = current.start_row;
    require_whole_lanes(tile);
    require(first < current.rows[tile], SIGILL, "start_row must be a row of the tile");
    current.start_row = 0;
    return first;
}

void tile_load(int tile, const void *rows, size_t stride) {
    for (int row = take_start_row(tile); row < current.rows[tile]; row++)
        memcpy(&tiles[tile][row], (const uint8_t *)rows + row * stride, current.row_bytes[tile]);
}

void tile_store(int tile, void *rows, size_t stride) {
    for (int row = take_start_row(tile); row < current.rows[tile]; row++)
        memcpy((uint8_t *)rows + row * stride, &tiles[tile][row], current.row_bytes[tile]);
}

static void require_product(int c, int a, int b) {
    require(c != a && c != b && a != b, SIGILL, "a product needs three different tiles");
    require_whole_lanes(c);
    require_whole_lanes(a);
    require_whole_lanes(b);
    require(current.rows[c] == current.rows[a], SIGILL, "C and A must have the same rows");
    require(current.row_bytes[c] == current.row_bytes[b], SIGILL, "C and B must be equally wide");
    require(current.row_bytes[a] / 4 == current.rows[b], SIGILL, "B needs a row per lane of A");
    current.start_row = 0;
}

// Bytes past a tile's shape are always 0, so whole rows can be multiplied, which vectorizes well.
static void dot_bytes(int c, int a, int b, bool b_is_signed) {
    int16_t left[QT_TMM_ROW_BYTES], right[LANES][QT_TMM_ROW_BYTES];
    for (int k = 0; k < QT_TMM_ROWS; k++) {
        int16_t row[QT_TMM_ROW_BYTES];
        for (int i = 0; i < QT_TMM_ROW_BYTES; i++)
            row[i] = b_is_signed ? (int8_t)tiles[b][k].bytes[i] : tiles[b][k].bytes[i];
        for (int n = 0; n < LANES; n++)
            memcpy(&right[n][4 * k], &row[4 * n], 4 * sizeof *row);
    }
    for (int m = 0; m < current.rows[c]; m++) {
        for (int i = 0; i < QT_TMM_ROW_BYTES; i++)
            left[i] = (int16_t)(int8_t)tiles[a][m].bytes[i];
        for (int n = 0; n < LANES; n++) {
            int32_t sum = 0;
            for (int i = 0; i < QT_TMM_ROW_BYTES; i++)
                sum += left[i] * right[n][i];
            tiles[c][m].ints[n] += (uint32_t)sum;
        }
    }
}

void tile_dot_signed(int c, int a, int b) {
    require_product(c, a, b);
    dot_bytes(c, a, b, true);
    if (model_has_fault("wrong"))
        for (int m = 0; m < current.rows[c]; m++)
            for (int n = 0; n < current.row_bytes[c] / 4; n++)
                tiles[c][m].ints[n]++;
}

void tile_dot_unsigned(int c, int a, int b) {
    require_product(c, a, b);
    dot_bytes(c, a, b, false);
}

// The even and the odd products are summed apart, and only then added to each other and to C.
void tile_dot_bf16(int c, int a, int b) {
    require_product(c, a, b);
    const float gain = model_has_fault("wrong-bf16") ? 2 : 1;
    for (int m = 0; m < current.rows[c]; m++) {
        float sums[2 * LANES] = {0};
        for (int k = 0; k < current.rows[b]; k++)
            for (int i = 0; i < 2 * LANES; i++)
                sums[i] = add_bf16_product(sums[i], tiles[a][m].halves[2 * k + i % 2],
                                           tiles[b][k].halves[i]);
        for (int n = 0; n < current.row_bytes[c] / 4; n++) {
            float *sum = &tiles[c][m].floats[n];
            *sum = flushed_to_zero(flushed_to_zero(*sum) +
                                   flushed_to_zero(sums[2 * n] + sums[2 * n + 1]) * gain);
        }
    }
}
