// Real weights from a model's file, for measuring on.
#include <stdio.h>
#include <string.h>

#include "tuner/gguf/error.h"

bool qt_model_read_rows(const struct qt_model_group *group, int64_t rows, void *out,
                        struct qt_model_error *error) {
    size_t row_bytes = qt_row_bytes(group->format, group->k);
    size_t stored = QT_MIN(rows, group->rows) * row_bytes, wanted = rows * row_bytes;
    FILE *file = fopen(group->path, "rbe");
    if (!file)
        return qt_gguf_fail_errno(error, group->path);
    bool ok =
        fseeko(file, (off_t)group->offset, SEEK_SET) == 0 && fread(out, 1, stored, file) == stored;
    if (!ok && feof(file))
        qt_gguf_fail(error, group->path, "has shrunk while in use; try again once it is complete");
    else if (!ok)
        qt_gguf_fail_errno(error, group->path);
    fclose(file);
    for (size_t done = stored; ok && done < wanted; done += stored)
        memcpy((char *)out + done, out, QT_MIN(stored, wanted - done));
    return ok;
}
