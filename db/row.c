#include "db/row.h"

#include <string.h>

enum { MAX_TEXT = 1000, MAX_THREADS = 1 << 16 };
#define MAX_DIMENSION INT32_MAX
#define MAX_TIME 0x1p53 // in the year 2255; JSON readers keep integers exact up to it
// Multiply-adds per second on one thread: hundreds of times what any core does.
#define MAX_SPEED 1e15

static bool is_text(const char *text) {
    return text && *text && strlen(text) <= MAX_TEXT && qt_is_printable(text);
}

// The whole of a value: C would end it at a NUL inside.
static const char *string(sqlite3_value *value) {
    if (sqlite3_value_type(value) != SQLITE_TEXT)
        return "";
    const char *text = (const char *)sqlite3_value_text(value);
    return text && strlen(text) == (size_t)sqlite3_value_bytes(value) ? text : "";
}

const char *qt_text_from(sqlite3_value *value) {
    const char *text = string(value);
    return is_text(text) ? text : "";
}

static int64_t integer(sqlite3_value *value) {
    return sqlite3_value_type(value) == SQLITE_INTEGER ? sqlite3_value_int64(value) : -1;
}

static int small_integer(sqlite3_value *value) {
    const int64_t number = integer(value);
    return number >= 0 && number <= INT32_MAX ? (int)number : -1;
}

static double real(sqlite3_value *value) {
    const int type = sqlite3_value_type(value);
    return type == SQLITE_FLOAT || type == SQLITE_INTEGER ? sqlite3_value_double(value) : -1;
}

struct qt_measurement qt_measurement_from(sqlite3_value **values) {
    const int64_t experts = integer(values[4]);
    return (struct qt_measurement){
        .machine = string(values[0]),
        .format = string(values[1]),
        .m = experts == 0 || experts == 1 ? integer(values[2]) : -1, // a bool cannot be absurd
        .k = integer(values[3]),
        .experts = experts == 1,
        .threads = small_integer(values[5]),
        .n = integer(values[6]),
        .variant = string(values[7]),
        .revision = string(values[8]),
        .seconds = real(values[9]),
        .spread = real(values[10]),
        .samples = small_integer(values[11]),
        .failure = sqlite3_value_type(values[12]) == SQLITE_NULL ? NULL : string(values[12]),
        .measured_at = integer(values[13]),
    };
}

struct qt_limit qt_limit_from(sqlite3_value **values) {
    return (struct qt_limit){string(values[0]), string(values[1]), small_integer(values[2]),
                             real(values[3]), integer(values[4])};
}

static bool within(double value, double low, double high) {
    return value >= low && value <= high;
}

const char *qt_absurd_in_measurement(const struct qt_measurement *row) {
    if (!is_text(row->machine) || !is_text(row->format) || !is_text(row->variant) ||
        !is_text(row->revision))
        return "name";
    if (!within(row->m, 1, MAX_DIMENSION) || !within(row->k, 1, MAX_DIMENSION) ||
        !within(row->n, 1, MAX_DIMENSION))
        return "shape";
    if (!within(row->threads, 1, MAX_THREADS))
        return "thread count";
    const double least = (double)row->m * row->k * row->n / row->threads / MAX_SPEED;
    if (!within(row->seconds, row->failure ? 0 : least, 1e6))
        return "time";
    if (!within(row->spread, 0, 1e3))
        return "spread";
    if (row->samples < (row->failure ? 0 : 1))
        return "number of samples";
    if (row->failure && !is_text(row->failure))
        return "failure";
    return within(row->measured_at, 1, MAX_TIME) ? NULL : "date";
}

const char *qt_absurd_in_limit(const struct qt_limit *row) {
    if (!is_text(row->machine) || !is_text(row->name))
        return "name";
    if (!within(row->threads, 1, MAX_THREADS))
        return "thread count";
    if (!within(row->value, 1, 1e20))
        return "limit";
    return within(row->measured_at, 1, MAX_TIME) ? NULL : "date";
}

void qt_bind_measurement(sqlite3_stmt *statement, const struct qt_measurement *row) {
    sqlite3_bind_text(statement, 1, row->machine, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, row->format, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 3, row->m);
    sqlite3_bind_int64(statement, 4, row->k);
    sqlite3_bind_int(statement, 5, row->experts);
    sqlite3_bind_int(statement, 6, row->threads);
    sqlite3_bind_int64(statement, 7, row->n);
    sqlite3_bind_text(statement, 8, row->variant, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 9, row->revision, -1, SQLITE_STATIC);
    sqlite3_bind_double(statement, 10, row->seconds);
    sqlite3_bind_double(statement, 11, row->spread);
    sqlite3_bind_int(statement, 12, row->samples);
    sqlite3_bind_text(statement, 13, row->failure, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 14, row->measured_at);
}

void qt_bind_limit(sqlite3_stmt *statement, const struct qt_limit *row) {
    sqlite3_bind_text(statement, 1, row->machine, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, row->name, -1, SQLITE_STATIC);
    sqlite3_bind_int(statement, 3, row->threads);
    sqlite3_bind_double(statement, 4, row->value);
    sqlite3_bind_int64(statement, 5, row->measured_at);
}
