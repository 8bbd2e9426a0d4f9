#include "db/row.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "db/text.h"

enum { MAX_THREADS = 1 << 16 };
#define MAX_DATE 0x1p53 // in the year 2255; JSON readers keep integers exact up to it

static bool is_text(const char *text) {
    return text && *text && strlen(text) <= QT_MAX_TEXT && qt_is_printable(text);
}

// The whole of a value, or "" if C would end it at a NUL inside.
static const char *string_from(sqlite3_value *value) {
    if (sqlite3_value_type(value) != SQLITE_TEXT)
        return "";
    const char *text = (const char *)sqlite3_value_text(value);
    return text && strlen(text) == (size_t)sqlite3_value_bytes(value) ? text : "";
}

static const char *string_or_null_from(sqlite3_value *value) {
    return sqlite3_value_type(value) == SQLITE_NULL ? NULL : string_from(value);
}

const char *qt_text_from(sqlite3_value *value) {
    const char *text = string_from(value);
    return is_text(text) ? text : "";
}

int64_t qt_integer_from(sqlite3_value *value) {
    return sqlite3_value_type(value) == SQLITE_INTEGER ? sqlite3_value_int64(value) : -1;
}

int qt_int_from(sqlite3_value *value) {
    const int64_t number = qt_integer_from(value);
    return number >= 0 && number <= INT32_MAX ? (int)number : -1;
}

static double real_from(sqlite3_value *value) {
    const int type = sqlite3_value_type(value);
    return type == SQLITE_FLOAT || type == SQLITE_INTEGER ? sqlite3_value_double(value) : -1;
}

static const char format_label[] = "format=";
static const char name_letters[] = "abcdefghijklmnopqrstuvwxyz_";

// Writes "name=value " for each, and returns the length.
static int print_sizes(const struct qt_db_size *sizes, int count, char *text, size_t room) {
    int used = 0;
    *text = '\0';
    for (int i = 0; i < count; i++)
        used +=
            snprintf(text + used, room - used, "%s=%" PRId64 " ", sizes[i].name, sizes[i].value);
    return used;
}

// Reads up to `room` of those into zeroed sizes, and returns their number.
static int parse_sizes(const char **text, struct qt_db_size *sizes, int room) {
    for (int count = 0;; count++) {
        const char *at = *text;
        const size_t length = strspn(at, name_letters);
        if (count == room || length >= sizeof sizes->name || at[length] != '=' ||
            !isdigit((unsigned char)at[length + 1]) ||
            !strncmp(at, format_label, strlen(format_label)))
            return count;
        char *end;
        memcpy(sizes[count].name, at, length);
        sizes[count].value = strtoll(at + length + 1, &end, 10);
        if (*end && *end != ' ')
            return count;
        *text = end + (*end == ' ');
    }
}

void qt_dimensions_text(const struct qt_db_race *race, char text[QT_MAX_DIMENSIONS_TEXT]) {
    const int used = print_sizes(race->sizes, race->size_count, text, QT_MAX_DIMENSIONS_TEXT);
    snprintf(text + used, QT_MAX_DIMENSIONS_TEXT - used, "%s%s", format_label, race->format);
}

void qt_figures_text(const struct qt_db_finding *finding, char text[QT_MAX_FIGURES_TEXT]) {
    const int used =
        print_sizes(finding->figures, finding->figure_count, text, QT_MAX_FIGURES_TEXT);
    text[used - (used > 0)] = '\0';
}

// A text that qt_dimensions_text cannot have written leaves the race without sizes.
static void parse_dimensions(const char *text, struct qt_db_race *race) {
    const int count = parse_sizes(&text, race->sizes, QT_DB_MAX_SIZES);
    if (strncmp(text, format_label, strlen(format_label)) != 0)
        return;
    race->format = text + strlen(format_label);
    race->size_count = count;
}

struct qt_db_race qt_race_from(sqlite3_value **values) {
    const int64_t optimized = qt_integer_from(values[5]);
    struct qt_db_race race = {
        .machine = string_from(values[0]),
        .operation = string_from(values[1]),
        .threads = qt_int_from(values[3]),
        .build = optimized == 0 || optimized == 1 ? string_from(values[4]) : "",
        .optimized = optimized == 1,
        .host = string_or_null_from(values[6]),
        .measured_at = qt_integer_from(values[7]),
        .busy = real_from(values[8]),
    };
    parse_dimensions(string_from(values[2]), &race);
    return race;
}

struct qt_db_time qt_version1_time_from(sqlite3_value **values) {
    return (struct qt_db_time){string_from(values[0]),
                               string_from(values[1]),
                               real_from(values[2]),
                               real_from(values[3]),
                               qt_int_from(values[4]),
                               string_or_null_from(values[5]),
                               0};
}

struct qt_db_time qt_time_from(sqlite3_value **values) {
    struct qt_db_time time = qt_version1_time_from(values);
    time.second_seconds = real_from(values[6]);
    return time;
}

struct qt_db_finding qt_finding_from(sqlite3_value **values) {
    struct qt_db_finding finding = {
        string_from(values[0]), string_from(values[1]), string_from(values[2]),
        string_from(values[3]), string_from(values[4]), .measured_at = qt_integer_from(values[6])};
    const char *text = string_from(values[5]);
    finding.figure_count = parse_sizes(&text, finding.figures, QT_DB_MAX_FIGURES);
    if (*text)
        finding.figure_count = -1;
    return finding;
}

int64_t qt_figure(const struct qt_db_finding *finding, const char *name) {
    for (int i = 0; i < finding->figure_count; i++)
        if (!strcmp(finding->figures[i].name, name))
            return finding->figures[i].value;
    return 0;
}

void qt_add_figure(struct qt_db_finding *finding, const char *name, int64_t value) {
    struct qt_db_size *figure = &finding->figures[finding->figure_count++];
    snprintf(figure->name, sizeof figure->name, "%s", name);
    figure->value = value;
}

struct qt_db_limit qt_limit_from(sqlite3_value **values) {
    return (struct qt_db_limit){string_from(values[0]), string_from(values[1]),
                                qt_int_from(values[2]), real_from(values[3]),
                                qt_integer_from(values[4])};
}

static bool within(double value, double low, double high) {
    return value >= low && value <= high;
}

static bool are_sound(const struct qt_db_size *sizes, int count, double most) {
    for (const struct qt_db_size *at = sizes; at < sizes + count; at++)
        if (!*at->name || at->name[strspn(at->name, name_letters)] || !strcmp(at->name, "format") ||
            !within((double)at->value, 0, most))
            return false;
    return true;
}

const char *qt_absurd_in_race(const struct qt_db_race *race) {
    if (!within(race->size_count, 1, QT_DB_MAX_SIZES) ||
        !are_sound(race->sizes, race->size_count, INT32_MAX))
        return "shape";
    if (!is_text(race->machine) || !is_text(race->operation) || !is_text(race->format) ||
        !is_text(race->build) || (race->host && !is_text(race->host)))
        return "name";
    if (!within(race->threads, 1, MAX_THREADS))
        return "thread count";
    if (!within(race->busy, 0, 1))
        return "share of disturbed samples";
    return within((double)race->measured_at, 1, MAX_DATE) ? NULL : "date";
}

const char *qt_absurd_in_time(const struct qt_db_time *time) {
    if (!is_text(time->candidate) || !is_text(time->revision))
        return "name";
    if (!within(time->seconds, time->failure ? 0 : 1e-20, 1e6) ||
        (time->second_seconds && !within(time->second_seconds, 1e-20, 1e6)))
        return "time";
    if (!within(time->spread, 0, 1e3))
        return "spread";
    if (time->samples < (time->failure ? 0 : 1))
        return "number of samples";
    return time->failure && !is_text(time->failure) ? "failure" : NULL;
}

const char *qt_absurd_in_limit(const struct qt_db_limit *limit) {
    if (!is_text(limit->machine) || !is_text(limit->name))
        return "name";
    if (!within(limit->threads, 1, MAX_THREADS))
        return "thread count";
    if (!within(limit->value, 1, 1e20))
        return "limit";
    return within((double)limit->measured_at, 1, MAX_DATE) ? NULL : "date";
}

const char *qt_absurd_in_finding(const struct qt_db_finding *finding) {
    if (!is_text(finding->machine) || !is_text(finding->kind) || !is_text(finding->subject) ||
        !is_text(finding->revision) || !is_text(finding->note))
        return "name";
    if (!within(finding->figure_count, 0, QT_DB_MAX_FIGURES) ||
        !are_sound(finding->figures, finding->figure_count, 0x1p53))
        return "figure";
    return within((double)finding->measured_at, 1, MAX_DATE) ? NULL : "date";
}

const char *qt_absurd_in_name(const struct qt_db_name *name) {
    return is_text(name->id) && is_text(name->name) && (!name->identity || is_text(name->identity))
               ? NULL
               : "name";
}

bool qt_db_accept(struct qt_db *db, const char *absurd) {
    return !absurd || qt_db_fail(db, "a row has an absurd %s; " QT_PRUNE_HINT, absurd);
}

sqlite3_stmt *qt_db_select(struct qt_db *db, const char *machine, const char *all,
                           const char *of_machine) {
    sqlite3_stmt *select = qt_db_statement(db, machine ? of_machine : all);
    if (select && machine)
        sqlite3_bind_text(select, 1, machine, -1, SQLITE_STATIC);
    return select;
}

bool qt_db_define(struct qt_db *db, const char *name,
                  void (*function)(sqlite3_context *, int, sqlite3_value **), const void *data) {
    return sqlite3_create_function(db->sql, name, -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, (void *)data,
                                   function, NULL, NULL) == SQLITE_OK ||
           qt_db_fail_as_sqlite_did(db);
}

// A copy's three texts are one allocation, which starts at `candidate`.
bool qt_time_list_add(struct qt_db *db, struct qt_time_list *list, const struct qt_db_time *time) {
    if (list->count == list->capacity) {
        const int capacity = 2 * list->count + 32;
        void *grown = reallocarray(list->times, capacity, sizeof *time);
        if (!grown)
            return qt_db_fail(db, "%s", strerror(ENOMEM));
        list->times = grown;
        list->capacity = capacity;
    }
    const char *failure = time->failure ? time->failure : "";
    char *candidate =
        malloc(strlen(time->candidate) + strlen(time->revision) + strlen(failure) + 3);
    if (!candidate)
        return qt_db_fail(db, "%s", strerror(ENOMEM));
    char *revision = stpcpy(candidate, time->candidate) + 1;
    failure = strcpy(stpcpy(revision, time->revision) + 1, failure);
    list->times[list->count++] =
        (struct qt_db_time){candidate,           revision,      time->seconds,
                            time->spread,        time->samples, *failure ? failure : NULL,
                            time->second_seconds};
    return true;
}

void qt_time_list_clear(struct qt_time_list *list) {
    while (list->count)
        free((void *)list->times[--list->count].candidate);
}

void qt_time_list_free(struct qt_time_list *list) {
    qt_time_list_clear(list);
    free(list->times);
}
