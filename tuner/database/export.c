// `qtune db export`. It prints row by row from a copy, so that a slow reader holds up no tuner.
#include <inttypes.h>
#include <string.h>

#include "db/maintain.h"
#include "db/schema.h"
#include "tuner/cli/output.h"
#include "tuner/database/file.h"

enum { CSV };

static bool print_element(json_t *element, bool *first) {
    fputs(*first ? "\n    " : ",\n    ", stdout);
    *first = false;
    json_dumpf(qt_need(element), stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    json_decref(element);
    return true;
}

static bool json_name(const char *id, const char *name, const char *identity, void *first,
                      struct qt_error *error) {
    (void)error;
    return print_element(
        *identity ? json_pack("{s:s, s:s, s:s}", "key", id, "name", name, "identity", identity)
                  : json_pack("{s:s, s:s}", "id", id, "name", name),
        first);
}

static bool json_limit(const struct qt_limit *row, void *first, struct qt_error *error) {
    (void)error;
    return print_element(json_pack("{s:s, s:s, s:i, s:f, s:I}", "machine", row->machine, "name",
                                   row->name, "threads", row->threads, "value", row->value,
                                   "measured_at", (json_int_t)row->measured_at),
                         first);
}

static bool json_measurement(const struct qt_measurement *row, void *first,
                             struct qt_error *error) {
    (void)error;
    return print_element(
        json_pack("{s:s, s:s, s:I, s:I, s:b, s:i, s:I, s:s, s:s, s:f, s:f, s:i, s:s?, s:I}",
                  "machine", row->machine, "format", row->format, "m", (json_int_t)row->m, "k",
                  (json_int_t)row->k, "experts", row->experts, "threads", row->threads, "n",
                  (json_int_t)row->n, "variant", row->variant, "revision", row->revision, "seconds",
                  row->seconds, "spread", row->spread, "samples", row->samples, "failure",
                  row->failure, "measured_at", (json_int_t)row->measured_at),
        first);
}

static bool *start_array(const char *before, const char *name, bool *first) {
    printf("%s,\n  \"%s\": [", before, name);
    *first = true;
    return first;
}

static bool export_json(struct qt_db *db, struct qt_error *error) {
    static const char end[] = "\n  ]";
    bool first;
    printf("{\n  \"format_version\": %d", qt_current_schema.version);
    const bool ok = qt_db_machines(db, json_name, start_array("", "machines", &first), error) &&
                    qt_db_hosts(db, json_name, start_array(end, "hosts", &first), error) &&
                    qt_db_limits(db, NULL, json_limit, start_array(end, "limits", &first), error) &&
                    qt_db_measurements(db, NULL, json_measurement,
                                       start_array(end, "measurements", &first), error);
    if (ok)
        printf("%s\n}\n", end);
    return ok;
}

// Spreadsheets run a field that starts like a formula, even a quoted one.
static void csv_text(const char *text) {
    putchar('"');
    const char start = text[strspn(text, " ")];
    if (start && strchr("=+-@", start))
        putchar('\'');
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    fputs("\",", stdout);
}

static bool csv_measurement(const struct qt_measurement *row, void *context,
                            struct qt_error *error) {
    (void)context, (void)error;
    csv_text(row->machine);
    csv_text(row->format);
    printf("%" PRId64 ",%" PRId64 ",%d,%d,%" PRId64 ",", row->m, row->k, row->experts, row->threads,
           row->n);
    csv_text(row->variant);
    csv_text(row->revision);
    printf("%.9g,%.9g,%d,", row->seconds, row->spread, row->samples);
    csv_text(row->failure ? row->failure : "");
    printf("%" PRId64 "\n", row->measured_at);
    return true;
}

static bool export_csv(struct qt_db *db, struct qt_error *error) {
    puts("machine,format,m,k,experts,threads,n,variant,revision,seconds,spread,samples,failure,"
         "measured_at");
    return qt_db_measurements(db, NULL, csv_measurement, NULL, error);
}

static int export_db(const struct qt_options *options) {
    if (options->json && options->own[CSV])
        return qt_usage_error("give --json or --csv, not both");
    struct qt_db *db = qt_open_chosen_db(options, QT_DB_COPY);
    if (!db)
        return QT_EXIT_FAILED;
    struct qt_db_totals totals;
    struct qt_error error;
    const bool ok = qt_db_verify(db, &totals, &error) && // so that a bad file prints nothing
                    (options->own[CSV] ? export_csv : export_json)(db, &error);
    qt_db_close(db);
    return ok ? QT_EXIT_DONE : qt_error("%s", error.text);
}

const struct qt_command qt_db_export_command = {
    .name = "db export",
    .usage = "[--csv]",
    .summary = "print a database as JSON or CSV",
    .own = {[CSV] = {"csv", NULL, "print the measurements as CSV"}},
    .run = export_db,
};
