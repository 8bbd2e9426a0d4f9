#include "tuner/database/totals.h"

#include <inttypes.h>

#include "tuner/cli/output.h"

void qt_print_totals(const struct qt_db_totals *totals, const char *action, bool dry_run,
                     bool json) {
    if (json) {
        qt_print_json(json_pack("{s:I, s:I, s:I}", action, (json_int_t)totals->changed,
                                "measurements", (json_int_t)totals->times, "machines",
                                (json_int_t)totals->machines));
        return;
    }
    qt_line("%" PRId64 " measurement%s %s%s; the file %s %" PRId64 ", of %" PRId64
            " kind%s of machine.",
            totals->changed, totals->changed == 1 ? "" : "s", dry_run ? "would be " : "", action,
            dry_run ? "would hold" : "holds", totals->times, totals->machines,
            totals->machines == 1 ? "" : "s");
}
