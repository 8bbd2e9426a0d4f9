#include "dispatch/plan/records.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "db/id.h"

_Static_assert((int)QT_MAX_DIMENSIONS < QT_DB_MAX_SIZES, "a race has room for the sizes and for n");

// Multiply-adds per second on one thread: hundreds of times what any core does.
#define MAX_SPEED 1e15

static char build_revision[QT_ID_SIZE];

static void hash_revisions(void) {
    uint64_t hash = QT_EMPTY_HASH;
    QT_EACH_OPERATION (operation) {
        const struct qt_candidate *candidate;
        for (int i = 0; (candidate = operation->candidate_at(i)); i++)
            hash = qt_hash_text(qt_hash_text(hash, candidate->name), candidate->revision);
    }
    qt_hash_id(hash, build_revision);
}

const char *qt_build_revision(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hash_revisions);
    return build_revision;
}

bool qt_build_is_optimized(void) {
#if defined(__OPTIMIZE__) && !defined(QT_UNOPTIMIZED)
    return true;
#else
    return false;
#endif
}

// The revision of the whole build stands for each of its variants, as it does in version 1 files.
bool qt_is_current(const struct qt_candidate *variant, const char *revision) {
    return !strcmp(revision, variant->revision) || !strcmp(revision, qt_build_revision());
}

static const char *size_name(const struct qt_operation *operation, int index) {
    return index < qt_dimension_count(operation) ? operation->dimensions[index].name : "n";
}

void qt_record_case(const struct qt_shape *shape, int64_t n, struct qt_db_race *race) {
    const int count = qt_dimension_count(shape->operation);
    race->operation = shape->operation->name;
    race->format = qt_format_name(shape);
    race->size_count = count + 1;
    for (int i = 0; i <= count; i++) {
        snprintf(race->sizes[i].name, sizeof race->sizes[i].name, "%s",
                 size_name(shape->operation, i));
        race->sizes[i].value = i < count ? shape->sizes[i] : n;
    }
}

bool qt_recorded_case(const struct qt_db_race *race, struct qt_shape *shape, int64_t *n) {
    const struct qt_operation *operation = qt_operation_named(race->operation);
    if (!operation || strcmp(operation->name, race->operation) != 0 ||
        race->size_count != qt_dimension_count(operation) + 1)
        return false;
    *shape = (struct qt_shape){.operation = operation};
    for (int i = 0; i < race->size_count; i++) {
        if (strcmp(race->sizes[i].name, size_name(operation, i)) != 0)
            return false;
        *(i + 1 < race->size_count ? &shape->sizes[i] : n) = race->sizes[i].value;
    }
    for (; shape->format < operation->format_count; shape->format++)
        if (!strcmp(qt_format_name(shape), race->format))
            return true;
    return false;
}

const char *qt_absurd_in_case(const struct qt_db_race *race, const struct qt_shape *shape,
                              int64_t n, struct qt_label *text) {
    const struct qt_operation *operation = shape->operation;
    struct qt_label flaw;
    for (int i = 0; i < QT_MAX_DIMENSIONS; i++)
        if (n < 1 || (operation->dimensions[i].is_flag && shape->sizes[i] > 1))
            return "shape";
    if (operation->flaw(shape, &flaw)) {
        snprintf(text->text, sizeof text->text, "shape: %.80s", flaw.text);
        return text->text;
    }
    const double least = operation->multiply_adds(shape, n) / race->threads / MAX_SPEED;
    for (int i = 0; i < race->time_count; i++)
        if (!race->times[i].failure && race->times[i].seconds < least)
            return "time";
    return NULL;
}
