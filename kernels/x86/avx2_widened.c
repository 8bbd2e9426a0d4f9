// AVX2, for IQ4_XS, whose values fill a byte. Two of their products overflow vpmaddubsw unless
// signs are moved first, and then three of four instructions need a multiplier's port. Here both
// operands are widened to 16 bits, and Winograd's inner product halves the multiplies, so that only
// one instruction in four is one:
//
//     w0 x0 + w1 x1 = (w0 + x1) (w1 + x0) - w0 w1 - x0 x1
//
// The last two terms belong to a row or to a column alone, so sums start at them. A sub-scale is
// folded into the weights: at most 32 * 127 + 127, which fits. Sums may wrap on the way, but end
// within 256 * 32 * 127 * 127, which fits too.
#include "kernels/x86/packed.h"
#include "kernels/x86/x86.h"

enum { ROWS = 16, COLUMNS = 4, VECTORS = ROWS / LANES };
enum { UNITS = QT_SUPERBLOCK / QT_UNIT, QUADS = QT_UNIT / 4 };

static const struct qt_format *const format = &qt_formats[QT_IQ4_XS];

// Of the four values of a quad, `even` has the first and the third in a lane, and `odd` the others.
struct weight_unit {
    vlanes even[QUADS][VECTORS], odd[QUADS][VECTORS];
};

struct superblock {
    struct weight_unit units[UNITS];
    vlanes start[VECTORS];
    vfloats scale[VECTORS];
};

struct column {
    struct {
        uint32_t even[QUADS], odd[QUADS];
    } units[UNITS];
    _Alignas(QT_LINE / COLUMNS) uint32_t start;
    float scale;
};

QT_INLINE vlanes even_bytes(vlanes bytes) {
    return (vlanes)_mm256_srai_epi16(_mm256_slli_epi16((vinteger)bytes, 8), 8);
}

QT_INLINE vlanes odd_bytes(vlanes bytes) {
    return (vlanes)_mm256_srai_epi16((vinteger)bytes, 8);
}

static void widen(const struct qt_column *bytes, struct column *out) {
    vlanes products = all_lanes(0);
    QT_UNROLL
    for (int unit = 0; unit < UNITS; unit++) {
        const vlanes codes = load_lanes(bytes->codes + unit * QT_UNIT);
        store_lanes(out->units[unit].even, even_bytes(codes));
        store_lanes(out->units[unit].odd, odd_bytes(codes));
        products += multiply_halves(even_bytes(codes), odd_bytes(codes));
    }
    out->start = 0;
    for (int lane = 0; lane < LANES; lane++)
        out->start -= products[lane];
    out->scale = bytes->scales[0];
}

static void quantize(const struct qt_format *f, const float *const *x, int columns, int depth,
                     void *out) {
    struct column *widened = out;
    for (int start = 0; start < depth; start += QT_SUPERBLOCK) {
        _Alignas(QT_LINE) uint8_t bytes[COLUMNS][sizeof(struct qt_column)];
        const float *from[COLUMNS];
        for (int c = 0; c < columns; c++)
            from[c] = x[c] + start;
        qt_quantize_x86(f, QT_PAIRS, COLUMNS, from, columns, QT_SUPERBLOCK, bytes);
        for (int c = 0; c < COLUMNS; c++)
            widen((const struct qt_column *)bytes[c], widened++);
    }
}

// Returns the rows' sums of w0 w1.
QT_INLINE vlanes unpack_unit(struct rows rows, size_t unit, int v, struct weight_unit *out) {
    const vlanes sub = packed_sub(rows, unit);
    const vhalves factor = (vhalves)(sub << 16 | (sub & 0xffff));
    vlanes products = all_lanes(0);
    QT_UNROLL
    for (int quad = 0; quad < QUADS; quad++) {
        const vlanes values = packed_values(rows, unit, quad, false);
        const vlanes even = (vlanes)((vhalves)even_bytes(values) * factor);
        const vlanes odd = (vlanes)((vhalves)odd_bytes(values) * factor);
        out->even[quad][v] = even;
        out->odd[quad][v] = odd;
        products += multiply_halves(even, odd);
    }
    return products;
}

static void unpack(const struct qt_job *job) {
    const size_t record_bytes = qt_tile_bytes(format, QT_PACKED, QT_SUPERBLOCK);
    const uint8_t *record = job->tiles[0];
    struct superblock *w = job->panel;
    for (int left = job->depth; left; left -= QT_SUPERBLOCK, record += record_bytes, w++) {
        QT_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            const struct rows rows = {format, record, v * LANES};
            vlanes products = all_lanes(0);
            for (size_t unit = 0; unit < UNITS; unit++)
                products += unpack_unit(rows, unit, v, &w->units[unit]);
            w->start[v] = -products;
            w->scale[v] = packed_scale(rows, 0);
        }
    }
}

QT_INLINE void multiply_unit(const struct weight_unit *w, const struct column *x, size_t unit,
                             vlanes runs[COLUMNS][VECTORS]) {
    QT_UNROLL
    for (int quad = 0; quad < QUADS; quad++) {
        vlanes even[VECTORS], odd[VECTORS];
        QT_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            even[v] = w->even[quad][v];
            odd[v] = w->odd[quad][v];
            QT_SETTLE(even[v]);
            QT_SETTLE(odd[v]);
        }
        QT_UNROLL
        for (int c = 0; c < COLUMNS; c++) {
            const vhalves x_even = (vhalves)all_lanes(x[c].units[unit].even[quad]);
            const vhalves x_odd = (vhalves)all_lanes(x[c].units[unit].odd[quad]);
            QT_UNROLL
            for (int v = 0; v < VECTORS; v++) {
                runs[c][v] += multiply_halves((vlanes)((vhalves)even[v] + x_odd),
                                              (vlanes)((vhalves)odd[v] + x_even));
                QT_SETTLE(runs[c][v]);
            }
        }
    }
}

QT_INLINE void multiply_superblock(const struct superblock *w, const struct column *x,
                                   vfloats (*sums)[VECTORS]) {
    enum { UNIT_BYTES = COLUMNS * sizeof *x / UNITS }; // of all columns
    vlanes runs[COLUMNS][VECTORS];
    QT_UNROLL
    for (int i = 0, c = 0, v = 0; i < COLUMNS * VECTORS; i++, c = i / VECTORS, v = i % VECTORS)
        runs[c][v] = w->start[v] + x[c].start;
    for (size_t unit = 0; unit < UNITS; unit++) {
        QT_UNROLL
        for (int at = 0; at < UNIT_BYTES; at += QT_LINE)
            __builtin_prefetch((const uint8_t *)(x + 2 * COLUMNS) + unit * UNIT_BYTES + at);
        multiply_unit(&w->units[unit], x, unit, runs);
    }
    QT_UNROLL
    for (int i = 0, c = 0, v = 0; i < COLUMNS * VECTORS; i++, c = i / VECTORS, v = i % VECTORS)
        sums[c][v] = fused(to_floats(runs[c][v]), w->scale[v] * x[c].scale, sums[c][v]);
}

static void multiply(const struct qt_job *job) {
    const struct superblock *w = job->panel;
    const struct column *x = job->activations;
    const uint8_t *ahead = job->ahead;
    const int depth = job->depth, ahead_lines = job->ahead_lines * UNITS;
    vfloats(*sums)[VECTORS] = (vfloats(*)[VECTORS])job->sums;
    if (job->first)
        memset(sums, 0, COLUMNS * sizeof *sums);
    for (int done = 0; done < depth; done += QT_SUPERBLOCK, w++, x += COLUMNS) {
        for (int line = 0; line < ahead_lines; line++, ahead += QT_LINE)
            __builtin_prefetch(ahead, 0, 2);
        multiply_superblock(w, x, sums);
    }
}

bool qt_widened_avx2_16x4(const struct qt_format *f, struct qt_kernel *out) {
    if (f->id != format->id)
        return false;
    *out = (struct qt_kernel){.rows = ROWS,
                              .columns = COLUMNS,
                              .quantize = quantize,
                              .activation_bytes = COLUMNS * sizeof(struct column),
                              .activation_key = f->span,
                              .bundles = qt_unbundled(sizeof(struct column)),
                              .unpack = unpack,
                              .panel_bytes = sizeof(struct superblock),
                              .multiply = multiply};
    return true;
}
