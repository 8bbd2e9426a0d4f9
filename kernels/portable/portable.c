// Every kernel here decodes a superblock (256 weights) of one row to signed bytes, with a float
// scale and min for each 16, and multiplies 16 at a time. The sum of 16 products of two bytes
// cannot overflow an int32.
#include "kernels/portable/portable.h"

#include "kernels/bytes.h"

enum { GROUP = 16, GROUPS = QT_SUPERBLOCK / GROUP, COLUMNS = 4 };

struct row_superblock {
    int8_t values[QT_SUPERBLOCK];
    float scale[GROUPS], min[GROUPS];
};

struct column_superblock {
    int8_t q[QT_SUPERBLOCK];
    float scale[GROUPS];
    int32_t sum[GROUPS];
};

static void quantize(const struct qt_format *f, const float *const *x, int columns, int depth,
                     void *out) {
    for (int column = 0; column < columns; column++) {
        for (int start = 0; start < depth; start += f->activation_block) {
            struct column_superblock *superblock =
                (struct column_superblock *)out + start / QT_SUPERBLOCK * COLUMNS + column;
            const int first = start % QT_SUPERBLOCK;
            const float scale =
                qt_quantize_block(x[column] + start, f->activation_block, superblock->q + first);
            for (int g = first / GROUP; g < (first + f->activation_block) / GROUP; g++) {
                int sum = 0;
                for (int i = 0; i < GROUP; i++)
                    sum += superblock->q[g * GROUP + i];
                superblock->scale[g] = scale;
                superblock->sum[g] = sum;
            }
        }
    }
}

// The four codes of quad q, one per byte, from a row's lane in the first line of a unit.
static uint32_t read_quad(const uint8_t *lane, int bits, int q) {
    if (bits == 3 && q % 4 == 3) {
        uint32_t codes = 0;
        for (int line = 0; line < 3; line++)
            codes |= (qt_load32(lane + line * QT_LINE) >> q & 0x01010101) << line;
        return codes;
    }
    const int width = bits >= 3 && bits <= 6 ? 4 : bits;
    const int line = q & (width - 1);
    const uint32_t mask = ((1u << QT_MIN(bits, width)) - 1) * 0x01010101;
    const uint32_t low = qt_load32(lane + line * QT_LINE) >> (q - line) & mask;
    return bits > width ? low | read_quad(lane + 4 * QT_LINE, bits - 4, q) << 4 : low;
}

// Reads one row's superblock back from a packed tile.
static void read_packed(const struct qt_format *f, const uint8_t *record, int row, int weights,
                        struct qt_block *out) {
    const struct qt_record r = qt_record_of(f, QT_PACKED);
    const int spans = f->block / f->span;
    for (int index = 0; index * f->block < weights; index++, record += r.bytes) {
        const uint8_t *lane = record + 4 * row;
        for (int span = 0; span < spans; span++)
            out->scale[index * spans + span] = r.scale_bytes == 2
                                                   ? qt_load16(record + 2 * row)
                                                   : record[span * QT_TILE_ROWS + row];
        if (f->has_min)
            out->min[index] = qt_load16(record + r.mins + 2 * row);
        for (int g = 0; f->group && g * f->group < f->block; g++) {
            const int byte = g / 4 * QT_LINE + g % 4;
            out->sub[g] = (int8_t)(lane[r.subs + byte] & (r.nibble_subs ? 15 : 255));
            if (f->has_min)
                out->sub_min[g] = lane[r.sub_mins + byte] >> (r.nibble_subs ? 4 : 0);
        }
        const uint32_t signs = f->octet_signs ? qt_load32(lane + r.signs) : 0;
        for (int q = 0; q < f->block / 4; q++)
            qt_store32(
                out->codes + index * f->block + 4 * q,
                read_quad(lane + r.units + q / 8 * r.stored_bits * QT_LINE, r.stored_bits, q % 8) |
                    (signs >> q / 2 & 1) * 0x04040404);
    }
}

static void widen(const struct qt_format *f, const struct qt_block *block, int weights,
                  struct row_superblock *out) {
    for (int g = 0; g < weights / GROUP; g++) {
        out->scale[g] = qt_block_scale(f, block, g * GROUP);
        out->min[g] = qt_block_min(f, block, g * GROUP);
        for (int i = g * GROUP; i < (g + 1) * GROUP; i++)
            out->values[i] = (int8_t)qt_value(f, block->codes[i]);
    }
}

static void widen_packed(const struct qt_job *job, int row, int start, struct row_superblock *out) {
    const int weights = QT_MIN(job->depth - start, QT_SUPERBLOCK);
    struct qt_block block;
    read_packed(job->format, job->tiles[0] + qt_tile_bytes(job->format, QT_PACKED, start), row,
                weights, &block);
    widen(job->format, &block, weights, out);
}

// Adds one superblock of one row to the sums of all columns.
static void add_superblock(const struct qt_job *job, int row, int start,
                           const struct row_superblock *w) {
    const int groups = QT_MIN(job->depth - start, QT_SUPERBLOCK) / GROUP;
    const struct column_superblock *a =
        (const struct column_superblock *)job->activations + start / QT_SUPERBLOCK * COLUMNS;
    for (int column = 0; column < job->columns; column++, a++) {
        float sum = 0;
        for (int g = 0; g < groups; g++) {
            int dot = 0;
            for (int i = 0; i < GROUP; i++)
                dot += w->values[g * GROUP + i] * a->q[g * GROUP + i];
            sum +=
                w->scale[g] * a->scale[g] * (float)dot - w->min[g] * a->scale[g] * (float)a->sum[g];
        }
        float *out = &job->sums[column * QT_TILE_ROWS + row];
        *out = job->first && start == 0 ? sum : *out + sum;
    }
}

static void unpack(const struct qt_job *job) {
    struct row_superblock *panel = job->panel;
    for (int start = 0; start < job->depth; start += QT_SUPERBLOCK)
        for (int row = 0; row < QT_TILE_ROWS; row++)
            widen_packed(job, row, start, panel++);
}

static void multiply_panel(const struct qt_job *job) {
    const struct row_superblock *panel = job->panel;
    for (int start = 0; start < job->depth; start += QT_SUPERBLOCK)
        for (int row = 0; row < QT_TILE_ROWS; row++)
            add_superblock(job, row, start, panel++);
}

static void multiply_packed(const struct qt_job *job) {
    struct row_superblock superblock = {0};
    for (int start = 0; start < job->depth; start += QT_SUPERBLOCK) {
        for (int row = 0; row < job->rows; row++) {
            widen_packed(job, row, start, &superblock);
            add_superblock(job, row, start, &superblock);
        }
    }
}

static void multiply_native(const struct qt_job *job) {
    const struct qt_format *f = job->format;
    struct row_superblock superblock = {0};
    for (int row = 0; row < job->rows; row++) {
        for (int start = 0; start < job->depth; start += QT_SUPERBLOCK) {
            const int weights = QT_MIN(job->depth - start, QT_SUPERBLOCK);
            struct qt_block block;
            qt_decode(f->id, job->tiles[0] + row * job->row_stride + qt_row_bytes(f->id, start),
                      weights, &block);
            widen(f, &block, weights, &superblock);
            add_superblock(job, row, start, &superblock);
        }
    }
}

static struct qt_kernel kernel_around(const struct qt_format *f, qt_job_fn *multiply) {
    return (struct qt_kernel){.rows = QT_TILE_ROWS,
                              .columns = COLUMNS,
                              .quantize = quantize,
                              .activation_bytes = COLUMNS * sizeof(struct column_superblock),
                              .activation_key = f->activation_block,
                              .bundles = qt_unbundled(sizeof(struct column_superblock)),
                              .multiply = multiply};
}

bool qt_portable_standard(const struct qt_format *f, struct qt_kernel *out) {
    *out = kernel_around(f, multiply_panel);
    out->unpack = unpack;
    out->panel_bytes = QT_TILE_ROWS * sizeof(struct row_superblock);
    return true;
}

bool qt_portable_gemv(const struct qt_format *f, struct qt_kernel *out) {
    *out = kernel_around(f, multiply_packed);
    return true;
}

bool qt_portable_rowdot(const struct qt_format *f, struct qt_kernel *out) {
    *out = kernel_around(f, multiply_native);
    return true;
}

int64_t qt_portable_peak(int64_t rounds) {
    int8_t a[QT_SUPERBLOCK] = {0}, b[QT_SUPERBLOCK] = {0};
    for (int64_t round = 0; round < rounds; round++) {
        __asm__ volatile("" : : "r"(a), "r"(b) : "memory");
        int dot = 0;
        for (int i = 0; i < QT_SUPERBLOCK; i++)
            dot += a[i] * b[i];
        __asm__ volatile("" : : "r"(dot));
    }
    return rounds * QT_SUPERBLOCK;
}
