#include "dispatch/plan/neighbours.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// What a doubling counts for, beside the weights of an operation's own dimensions.
#define WEIGHT_OF_N 2.0f
#define WEIGHT_OF_THREADS 1.5f

// More bytes for each thread than this make no difference: they outgrow its own caches, and the
// cost of starting a run is lost among them. Below it, a regime spans this ratio.
#define LARGE_SHARE 0x1p21f
#define REGIME_RATIO 4

static int compare_formats(const struct qt_shape *a, const struct qt_shape *b) {
    return a->operation == b->operation ? a->format - b->format : qt_compare_shapes(a, b);
}

static int compare_series(const struct qt_race *a, const struct qt_race *b) {
    const int64_t differences[] = {compare_formats(&a->shape, &b->shape), a->n - b->n,
                                   a->threads - b->threads, memcmp(&a->all, &b->all, sizeof a->all),
                                   memcmp(&a->forced, &b->forced, sizeof a->forced)};
    for (size_t i = 0; i < QT_COUNT(differences); i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return 0;
}

// The races themselves lie in order of shape.
static int by_series_and_shape(const void *left, const void *right) {
    const struct qt_race *a = *(const struct qt_race *const *)left;
    const struct qt_race *b = *(const struct qt_race *const *)right;
    const int order = compare_series(a, b);
    return order ? order : (a > b) - (a < b);
}

bool qt_series_index_build(struct qt_series_index *index, const struct qt_races *races) {
    *index = (struct qt_series_index){0};
    if (!races->count)
        return true;
    index->races = reallocarray(NULL, races->count, sizeof(struct qt_race *));
    index->starts = reallocarray(NULL, races->count + 1, sizeof *index->starts);
    if (!index->races || !index->starts)
        return false;
    for (int i = 0; i < races->count; i++)
        index->races[i] = &races->at[i];
    qsort((void *)index->races, races->count, sizeof(struct qt_race *), by_series_and_shape);
    for (int i = 0; i < races->count; i++)
        if (!i || compare_series(index->races[i - 1], index->races[i]) != 0)
            index->starts[index->count++] = i;
    index->starts[index->count] = races->count;
    return true;
}

void qt_series_index_free(struct qt_series_index *index) {
    free((void *)index->races);
    free(index->starts);
}

static float distance_along(const struct qt_shape *a, const struct qt_shape *b, int i) {
    const struct qt_dimension *dimension = &a->operation->dimensions[i];
    if (a->sizes[i] == b->sizes[i])
        return 0;
    return dimension->weight *
           (dimension->is_flag ? 1 : fabsf(log2f(a->sizes[i]) - log2f(b->sizes[i])));
}

float qt_distance(const struct qt_shape *a, const struct qt_shape *b) {
    float distance = 0;
    for (int i = 0; i < QT_MAX_DIMENSIONS; i++)
        distance += distance_along(a, b, i);
    return distance;
}

static float bytes_of(const struct qt_shape *shape) {
    return (float)shape->operation->stored_bytes(shape, QT_HOLD_NATIVE);
}

static bool is_same_regime(const struct qt_neighbour *neighbour, int threads) {
    const float own = fminf(neighbour->bytes / (float)neighbour->race->threads, LARGE_SHARE);
    const float wanted = fminf(neighbour->wanted_bytes / (float)threads, LARGE_SHARE);
    return qt_are_near_threads(neighbour->race->threads, threads) && own <= REGIME_RATIO * wanted &&
           wanted <= REGIME_RATIO * own;
}

// Of two races that are as near, the one that comes first in order of shape wins.
static bool is_nearer(float distance, const struct qt_race *race, const struct qt_neighbour *best) {
    return !best->race || distance < best->distance ||
           (distance == best->distance && race < best->race);
}

// Searches outwards from where the shape would lie, until the first dimension alone is too far.
static struct qt_neighbour nearest_in_series(const struct qt_race *const *races, int count,
                                             const struct qt_shape *shape) {
    int place = 0;
    for (int end = count; place < end;) {
        const int middle = place + (end - place) / 2;
        if (qt_compare_shapes(&races[middle]->shape, shape) < 0)
            place = middle + 1;
        else
            end = middle;
    }
    struct qt_neighbour best = {NULL, INFINITY, log2f(races[0]->n), log2f(races[0]->threads),
                                .wanted_bytes = bytes_of(shape)};
    for (int step = 1; step >= -1; step -= 2)
        for (int i = place - (step < 0); i >= 0 && i < count && best.distance > 0; i += step) {
            if (distance_along(shape, &races[i]->shape, 0) > best.distance)
                break;
            const float distance = qt_distance(shape, &races[i]->shape);
            if (is_nearer(distance, races[i], &best)) {
                best.race = races[i];
                best.distance = distance;
            }
        }
    best.bytes = best.race ? bytes_of(&best.race->shape) : 0;
    return best;
}

// The first series whose format compares with the shape's as at least `order`.
static int first_series(const struct qt_series_index *index, const struct qt_shape *shape,
                        int order) {
    int first = 0;
    for (int end = index->count; first < end;) {
        const int middle = first + (end - first) / 2;
        if (compare_formats(&index->races[index->starts[middle]]->shape, shape) < order)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

bool qt_find_neighbours(const struct qt_series_index *index, const struct qt_shape *shape,
                        struct qt_neighbours *neighbours) {
    const int first = first_series(index, shape, 0), count = first_series(index, shape, 1) - first;
    *neighbours = (struct qt_neighbours){0};
    if (count && !(neighbours->at = reallocarray(NULL, count, sizeof *neighbours->at)))
        return false;
    for (; neighbours->count < count; neighbours->count++) {
        const int *start = &index->starts[first + neighbours->count];
        neighbours->at[neighbours->count] =
            nearest_in_series(index->races + start[0], start[1] - start[0], shape);
    }
    return true;
}

const struct qt_race *qt_nearest_race(const struct qt_neighbours *neighbours,
                                      const struct qt_race_search *search) {
    int place = 0;
    for (int end = neighbours->count; place < end;) {
        const int middle = place + (end - place) / 2;
        if (neighbours->at[middle].race->n < search->n)
            place = middle + 1;
        else
            end = middle;
    }
    const float log_n = log2f(search->n), log_threads = log2f(search->threads);
    struct qt_neighbour best = {.distance = INFINITY};
    for (int step = 1; step >= -1; step -= 2)
        for (int i = place - (step < 0); i >= 0 && i < neighbours->count; i += step) {
            const struct qt_neighbour *at = &neighbours->at[i];
            const struct qt_race *race = at->race;
            const float by_n = WEIGHT_OF_N * fabsf(at->log_n - log_n);
            if (by_n > best.distance ||
                (step > 0 ? race->n > search->most_n : race->n < search->least_n))
                break;
            const struct qt_coverage *has = search->forced ? &race->forced : &race->all;
            const float distance =
                by_n + WEIGHT_OF_THREADS * fabsf(at->log_threads - log_threads) + at->distance;
            if (race->n >= search->least_n && race->n <= search->most_n &&
                has->holds & search->needs.holds && !(search->needs.features & ~has->features) &&
                is_nearer(distance, race, &best) && is_same_regime(at, search->threads)) {
                best.race = race;
                best.distance = distance;
            }
        }
    return best.race;
}
