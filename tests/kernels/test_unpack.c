// Any bytes at all come back from their pack.
#include "kernels/unpack.h"

#include "tests/support/unit.h"
#include "variants/random/random.h"

#include <string.h>

enum { M = 19, K = 512, ROOM = 2 * QT_TILE_ROWS * K * 2 };

static void packs_give_back_every_bit(void **state) {
    (void)state;
    static uint8_t blocks[ROOM], again[ROOM];
    static _Alignas(QT_LINE) uint8_t pack[ROOM];
    uint64_t seed = 1;
    int formats = 0;
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        if (!qt_can_unpack(format))
            continue;
        formats++;
        const size_t row_bytes = qt_row_bytes(format, K);
        for (size_t i = 0; i < ROOM; i++)
            blocks[i] = again[i] = (uint8_t)qt_random(&seed);
        memset(again, 0xaa, M * row_bytes);
        qt_pack(format, QT_PACKED, blocks, row_bytes, M, K, pack, 0, 1);
        qt_unpack(format, pack, M, K, again);
        assert_memory_equal(again, blocks, ROOM);
    }
    assert_int_equal(formats, 11);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(packs_give_back_every_bit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
