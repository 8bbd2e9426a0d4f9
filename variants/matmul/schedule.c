#include "variants/matmul/schedule.h"

#include "variants/matmul/parameters.h"

enum {
    PIECES_PER_THREAD = 8, // so that a slow core holds up the rest by little
    // So few columns are quantized by every thread for itself, which is quicker than waiting.
    OWN_COLUMNS = 2,
    // A thread that readies a block for itself should have so many rows to multiply it by.
    ROWS_PER_OWN_BLOCK = 256,
    // Reading and unpacking a weight costs about as much as multiplying it by so many columns.
    COLUMNS_PER_READ = 8,
    WIDE_COLUMNS = 8 * COLUMNS_PER_READ, // a block at which that no longer matters
};

struct census {
    int64_t products, columns, tiles; // only the products that have columns
    bool has_one_input;               // all have the same few columns
};

static bool have_same_columns(const struct qt_product *a, const struct qt_product *b) {
    bool same = a->n == b->n;
    for (int64_t column = 0; same && column < a->n; column++)
        same = qt_input_column(a, column) == qt_input_column(b, column);
    return same;
}

static struct census take_census(const struct qt_matmul_problem *problem, int width) {
    struct census census = {.has_one_input = true};
    const struct qt_product *before = NULL;
    for (int i = 0; i < problem->product_count; i++) {
        const struct qt_product *product = &problem->products[i];
        if (!product->n)
            continue;
        census.products++;
        census.columns += product->n;
        census.tiles += QT_DIV_UP(product->n, width);
        census.has_one_input = census.has_one_input && product->n <= QT_MIN(OWN_COLUMNS, width) &&
                               (!before || have_same_columns(before, product));
        before = product;
    }
    return census;
}

static enum qt_supply supply_for(const struct census *census, int64_t m, int own_tiles, int nth) {
    if (census->has_one_input)
        return QT_BY_EACH;
    if (census->products == 1 || census->tiles > census->products * own_tiles)
        return QT_BY_TEAM;
    return census->columns <= OWN_COLUMNS * census->products || census->products >= nth ||
                   m * census->products >= (int64_t)ROWS_PER_OWN_BLOCK * nth
               ? QT_BY_BLOCK
               : QT_BY_TEAM;
}

// Into how many each of `pieces` must be cut to feed the threads. Cutting has a cost, so half of
// what is `wanted` will do if it comes out nearly even.
static int64_t fewest_cuts(int64_t pieces, int64_t wanted, int nth) {
    const int64_t cuts = QT_DIV_UP(wanted, 2 * pieces), total = cuts * pieces;
    return QT_DIV_UP(total, nth) * nth - total <= total / 8 ? cuts : QT_DIV_UP(wanted, pieces);
}

bool qt_takes_quantized(const struct qt_matmul_variant *variant, enum qt_format_id format,
                        int64_t k, int64_t n) {
    const int64_t tiles = qt_matmul_scratch_of(variant, format, k).tiles;
    return n > OWN_COLUMNS && n <= tiles * variant->kernels[format].columns;
}

bool qt_matmul_schedule_of(const struct qt_matmul_variant *variant,
                           const struct qt_matmul_problem *problem,
                           const struct qt_matmul_scratch *scratch, struct qt_workspace *workspace,
                           int nth, struct qt_matmul_schedule *s) {
    const struct qt_kernel *kernel = &variant->kernels[problem->format];
    const struct census census = take_census(problem, kernel->columns);
    if (!census.products || !problem->m)
        return false;
    const int relay_rows = problem->relay ? problem->relay->rows : 0;
    const int tile_rows = relay_rows ?: kernel->rows;
    *s = (struct qt_matmul_schedule){.problem = problem,
                                     .kernel = kernel,
                                     .workspace = workspace,
                                     .nth = nth,
                                     .supply =
                                         supply_for(&census, problem->m, scratch->own_tiles, nth),
                                     .tile_rows = tile_rows,
                                     .row_tiles = QT_DIV_UP(problem->m, tile_rows),
                                     .parts = 1};
    s->round_tiles = s->supply == QT_BY_TEAM ? scratch->tiles : census.tiles;
    const int64_t tiles = QT_MIN(census.tiles, s->round_tiles);
    const int64_t products = QT_DIV_UP(census.products * tiles, census.tiles); // in one round

    // With few rows, stacks get lower. With fewer still the columns are cut, and at last k.
    const int64_t wanted = nth == 1 ? 1 : (int64_t)PIECES_PER_THREAD * nth;
    const int64_t row_tiles = s->row_tiles * products;
    s->stack = relay_rows ? 1 : (int)QT_MAX(1, QT_MIN(variant->stack, row_tiles / wanted));
    s->grain = kernel->unpack ? s->stack : 1;
    int64_t cuts = QT_DIV_UP(wanted, row_tiles);
    const int64_t fewest = fewest_cuts(row_tiles, wanted, nth);
    if (tiles * kernel->columns < products * cuts * WIDE_COLUMNS && tiles % fewest == 0)
        cuts = fewest;
    // A product that is wider than the mean stays whole as long as its pieces are small enough.
    const int64_t mean_tiles = QT_DIV_UP(tiles, products * cuts);
    s->block_tiles = QT_MAX(mean_tiles, s->row_tiles * tiles / (wanted * s->stack));
    const size_t block_bytes = (size_t)qt_matmul_parameter(problem, QT_BLOCK_KIB, nth) << 10;
    const int64_t cached_tiles = QT_MAX((int64_t)(block_bytes / scratch->tile_bytes),
                                        QT_DIV_UP(WIDE_COLUMNS, kernel->columns));
    const int64_t room = s->supply == QT_BY_BLOCK ? scratch->own_tiles : scratch->tiles;
    s->block_tiles = QT_MIN(s->block_tiles, QT_MIN(cached_tiles, room));

    const int64_t output_tiles = s->row_tiles * census.tiles;
    if (!problem->relay && s->block_tiles == 1 && s->stack == 1 &&
        output_tiles <= scratch->split_tiles)
        s->parts = (int)QT_MIN(fewest_cuts(output_tiles, wanted, nth), scratch->slices);
    return true;
}

static int64_t tiles_of(const struct qt_matmul_schedule *s, const struct qt_column_block *block) {
    return QT_DIV_UP(block->columns, s->kernel->columns);
}

static int64_t cost_of(const struct qt_matmul_schedule *s, const struct qt_column_block *block) {
    return tiles_of(s, block) * s->kernel->columns + COLUMNS_PER_READ;
}

// The blocks of one product are about equally wide.
bool qt_next_block(const struct qt_matmul_schedule *s, struct qt_column_block *block) {
    const struct qt_product *product = block->product ? block->product : s->problem->products;
    int64_t first = block->first + block->columns;
    for (; first == product->n; first = 0)
        if (++product == s->problem->products + s->problem->product_count)
            return false;
    const int width = s->kernel->columns;
    int64_t columns = product->n - first;
    if (columns > s->block_tiles * width) {
        const int64_t left = QT_DIV_UP(columns, width), blocks = QT_DIV_UP(left, s->block_tiles);
        columns = QT_DIV_UP(left, blocks) * width;
    }
    *block =
        (struct qt_column_block){product, first, (int)columns, block->tile + tiles_of(s, block)};
    return true;
}

void qt_next_round(const struct qt_matmul_schedule *s, struct qt_round *round) {
    struct qt_column_block block = round->last;
    qt_next_block(s, &block);
    block.tile = 0;
    *round = (struct qt_round){.first = block};
    do {
        round->last = block;
        round->blocks++;
        round->tiles += tiles_of(s, &block);
        round->cost += cost_of(s, &block);
        round->is_last = !qt_next_block(s, &block);
    } while (!round->is_last && round->tiles + tiles_of(s, &block) <= s->round_tiles);
}

// A node's rows are those that its threads pack.
static int64_t first_tile_of(const struct qt_matmul_schedule *s, int node) {
    const int seat = qt_first_seat(s->workspace, node, s->nth);
    return seat == 0 ? 0 : (s->row_tiles * seat + s->nth / 2) / s->nth;
}

static void enter_stretch(struct qt_cursor *cursor, int64_t start) {
    const struct qt_matmul_schedule *s = cursor->schedule;
    const int64_t cost = cost_of(s, &cursor->block);
    cursor->start = start;
    cursor->end = start + (cursor->end_tile - cursor->first_tile) * s->parts * cost;
    cursor->step = s->grain * cost;
    cursor->next = 0;
}

static void enter_node(struct qt_cursor *cursor, int node) {
    const struct qt_matmul_schedule *s = cursor->schedule;
    cursor->node = node;
    cursor->first_tile = first_tile_of(s, node);
    cursor->end_tile = first_tile_of(s, node + 1);
    cursor->block = cursor->round->first;
    enter_stretch(cursor, cursor->first_tile * s->parts * cursor->round->cost);
}

// Goes to the first piece that starts at or after a place on the line, within its stretch.
static void go_to(struct qt_cursor *cursor, int64_t place) {
    const struct qt_matmul_schedule *s = cursor->schedule;
    if (place < cursor->start)
        enter_node(cursor, 0);
    while (place >= cursor->end_tile * s->parts * cursor->round->cost)
        enter_node(cursor, cursor->node + 1);
    while (place >= cursor->end) {
        qt_next_block(s, &cursor->block);
        enter_stretch(cursor, cursor->end);
    }
    cursor->next = QT_DIV_UP(place - cursor->start, cursor->step);
}

static int64_t length_of(const struct qt_cursor *cursor) {
    return cursor->schedule->row_tiles * cursor->schedule->parts * cursor->round->cost;
}

// How often the work of a round holds the least that a parameter allows.
static int64_t times_least(const struct qt_matmul_schedule *s, const struct qt_round *round,
                           enum qt_matmul_parameter least) {
    const double weights = (double)s->problem->m * (double)s->problem->k;
    const double times =
        weights * (double)round->cost /
        ((1.0 + COLUMNS_PER_READ) * qt_matmul_parameter(s->problem, least, s->nth));
    return (int64_t)QT_MIN(times, INT32_MAX);
}

// A portion is a piece of mean cost, unless taking it would cost too much beside computing it.
static int64_t portions_of(const struct qt_matmul_schedule *s, const struct qt_round *round) {
    const int64_t threads = times_least(s, round, QT_THREAD_WEIGHTS);
    if (threads < s->nth)
        return QT_MAX(threads, 1);
    const int64_t pieces = QT_DIV_UP(s->row_tiles * s->parts * round->blocks, s->stack);
    const int64_t each =
        QT_MIN(times_least(s, round, QT_PORTION_WEIGHTS) / s->nth, QT_DIV_UP(pieces, s->nth));
    return QT_MAX(each, 1) * s->nth;
}

void qt_start_cursor(const struct qt_matmul_schedule *s, const struct qt_round *round, int ith,
                     struct qt_cursor *cursor) {
    cursor->schedule = s;
    cursor->round = round;
    cursor->share = qt_share_out(s->workspace, portions_of(s, round), ith, s->nth);
    cursor->limit = 0;
    enter_node(cursor, 0);
}

static int64_t start_of(const struct qt_cursor *cursor, int64_t portion) {
    const int64_t length = length_of(cursor), portions = cursor->share.pieces;
    return length / portions * portion + length % portions * portion / portions;
}

bool qt_next_piece(struct qt_cursor *cursor, struct qt_matmul_piece *piece) {
    const struct qt_matmul_schedule *s = cursor->schedule;
    while (cursor->start + cursor->next * cursor->step >= QT_MIN(cursor->end, cursor->limit)) {
        if (cursor->end < cursor->limit) {
            go_to(cursor, cursor->end);
            continue;
        }
        const int64_t portion = qt_take_piece(&cursor->share);
        if (portion < 0)
            return false;
        cursor->limit = start_of(cursor, portion + 1);
        go_to(cursor, start_of(cursor, portion));
    }
    // Without panels, a piece may be as high as the portion.
    const int64_t index = cursor->next;
    cursor->next = s->kernel->unpack || s->parts > 1
                       ? index + 1
                       : QT_DIV_UP(cursor->limit - cursor->start, cursor->step);
    const int64_t tile = cursor->first_tile + (s->parts > 1 ? index / s->parts : index * s->grain);
    const int64_t end_tile = QT_MIN(tile + (cursor->next - index) * s->grain, cursor->end_tile);
    piece->block = cursor->block;
    piece->first_row = tile * s->tile_rows;
    piece->rows = (int)(QT_MIN(end_tile * s->tile_rows, s->problem->m) - piece->first_row);
    piece->part = s->parts > 1 ? (int)(index % s->parts) : 0;
    return true;
}
