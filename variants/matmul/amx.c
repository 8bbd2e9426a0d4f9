#include "variants/matmul/amx.h"

#include "kernels/x86/amx/amx.h"
#include "variants/matmul/driver.h"
#include "variants/permission/tiles.h"

void qt_drive_whole_tiles(const struct qt_matmul_variant *variant,
                          const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                          int ith, int nth) {
    const struct qt_tile_config found = qt_borrow_tiles(QT_TMM_ROW_BYTES);
    qt_matmul_drive(variant, problem, workspace, ith, nth);
    qt_restore_tiles(&found);
}

void qt_drive_group_tiles(const struct qt_matmul_variant *variant,
                          const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                          int ith, int nth) {
    const struct qt_tile_config found =
        qt_borrow_tiles(qt_standard_amx_depth(&qt_formats[problem->format]));
    qt_matmul_drive(variant, problem, workspace, ith, nth);
    qt_restore_tiles(&found);
}

int64_t qt_peak_on_tiles(int64_t (*loop)(int rounds)) {
    const struct qt_tile_config found = qt_borrow_tiles(QT_TMM_ROW_BYTES);
    const int64_t multiply_adds = loop(1 << 15);
    qt_restore_tiles(&found);
    return multiply_adds;
}
