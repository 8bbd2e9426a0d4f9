// `qtune db export`. It prints row by row from a copy, so that a slow reader holds up no tuner.
#include <inttypes.h>
#include <string.h>

#include "db/maintain.h"
#include "db/version1.h"
#include "tuner/cli/output.h"
#include "tuner/database/file.h"

enum { CSV, RACES };

// Where rows go: into an array of JSON, or into lines of CSV.
struct printer {
    bool csv, first;
};

// Spreadsheets run a field that starts like a formula, even a quoted one.
static void print_csv_text(const char *text) {
    const char start = text[strspn(text, " ")];
    fputs(start && strchr("=+-@", start) ? "\"'" : "\"", stdout);
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    putchar('"');
}

static void print_csv_line(json_t *row) {
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach(row, key, value) {
        fputs(separator, stdout);
        separator = ",";
        if (json_is_real(value))
            printf("%.9g", json_real_value(value));
        else if (json_is_integer(value) || json_is_boolean(value))
            printf("%lld", json_integer_value(value) + json_is_true(value));
        else
            print_csv_text(json_is_string(value) ? json_string_value(value) : "");
    }
    putchar('\n');
}

// Takes the row.
static bool print_row(struct printer *printer, json_t *row) {
    if (printer->csv) {
        print_csv_line(qt_need(row));
    } else {
        fputs(printer->first ? "\n    " : ",\n    ", stdout);
        json_dumpf(qt_need(row), stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    }
    printer->first = false;
    json_decref(row);
    return true;
}

static bool print_name(const struct qt_db_name *name, void *printer) {
    return print_row(printer, json_pack("{s:s, s:s, s:s*}", name->identity ? "key" : "id", name->id,
                                        "name", name->name, "identity", name->identity));
}

static bool print_limit(const struct qt_db_limit *row, void *printer) {
    return print_row(printer, json_pack("{s:s, s:s, s:i, s:f, s:I}", "machine", row->machine,
                                        "name", row->name, "threads", row->threads, "value",
                                        row->value, "measured_at", (json_int_t)row->measured_at));
}

// Adds the time's fields to the object, and returns it. `candidate` is the name of the first.
static json_t *with_time(json_t *object, const char *candidate, const struct qt_db_time *time) {
    json_object_update_new(object, json_pack("{s:s, s:s, s:f, s:f, s:i, s:s?}", candidate,
                                             time->candidate, "revision", time->revision, "seconds",
                                             time->seconds, "spread", time->spread, "samples",
                                             time->samples, "failure", time->failure));
    return object;
}

// The times of matrix products, a row each, as version 1 had them.
static bool print_measurements(const struct qt_db_race *race, void *printer) {
    struct qt_version1_sizes s;
    for (int i = 0; i < race->time_count && qt_version1_sizes_of(race, &s); i++) {
        json_t *row =
            json_pack("{s:s, s:s, s:I, s:I, s:b, s:i, s:I}", "machine", race->machine, "format",
                      race->format, "m", (json_int_t)s.m, "k", (json_int_t)s.k, "experts",
                      s.experts, "threads", race->threads, "n", (json_int_t)s.n);
        json_object_set_new(with_time(row, "variant", &race->times[i]), "measured_at",
                            json_integer(race->measured_at));
        print_row(printer, row);
    }
    return true;
}

static json_t *sizes_json(const struct qt_db_size *sizes, int count) {
    json_t *object = json_object();
    for (int i = 0; i < count; i++)
        json_object_set_new(object, sizes[i].name, json_integer(sizes[i].value));
    return object;
}

static bool print_finding(const struct qt_db_finding *row, void *printer) {
    return print_row(printer, json_pack("{s:s, s:s, s:s, s:s, s:s, s:o, s:I}", "machine",
                                        row->machine, "kind", row->kind, "subject", row->subject,
                                        "revision", row->revision, "note", row->note, "figures",
                                        sizes_json(row->figures, row->figure_count), "measured_at",
                                        (json_int_t)row->measured_at));
}

// CSV has no nesting, so there each time repeats its race.
static bool print_race(const struct qt_db_race *race, void *context) {
    struct printer *printer = context;
    json_t *sizes = sizes_json(race->sizes, race->size_count), *times = json_array();
    char *text = qt_need(json_dumps(sizes, 0));
    json_t *row =
        json_pack("{s:s, s:s, s:s, s:O, s:i, s:s, s:b, s:s?, s:I, s:f}", "machine", race->machine,
                  "operation", race->operation, "format", race->format, "sizes", sizes, "threads",
                  race->threads, "build", race->build, "optimized", race->optimized, "host",
                  race->host, "measured_at", (json_int_t)race->measured_at, "busy", race->busy);
    if (printer->csv)
        json_object_set_new(row, "sizes", json_string(text));
    for (int i = 0; i < race->time_count; i++) {
        json_t *time =
            with_time(printer->csv ? json_copy(row) : json_object(), "candidate", &race->times[i]);
        json_object_set_new(time, "second_seconds", json_real(race->times[i].second_seconds));
        if (printer->csv)
            print_row(printer, time);
        else
            json_array_append_new(times, time);
    }
    json_object_set_new(row, "times", times);
    if (!printer->csv)
        print_row(printer, json_incref(row));
    json_decref(row);
    json_decref(sizes);
    free(text);
    return true;
}

static struct printer *start_array(const char *before, const char *name, struct printer *printer) {
    printf("%s,\n  \"%s\": [", before, name);
    *printer = (struct printer){.first = true};
    return printer;
}

// A file of version 1 holds no more than its measurements, and is exported as it always was.
static bool export_json(struct qt_db *db, bool with_races) {
    static const char end[] = "\n  ]";
    struct printer p;
    printf("{\n  \"format_version\": %d", qt_db_version(db));
    return qt_db_machines(db, print_name, start_array("", "machines", &p)) &&
           qt_db_hosts(db, print_name, start_array(end, "hosts", &p)) &&
           qt_db_limits(db, NULL, print_limit, start_array(end, "limits", &p)) &&
           qt_db_races(db, NULL, print_measurements, start_array(end, "measurements", &p)) &&
           (!(with_races || qt_db_version(db) > 1) ||
            (qt_db_races(db, NULL, print_race, start_array(end, "races", &p)) &&
             qt_db_findings(db, NULL, print_finding, start_array(end, "findings", &p)))) &&
           printf("%s\n}\n", end);
}

static bool export_csv(struct qt_db *db, bool races) {
    puts(races ? "machine,operation,format,sizes,threads,build,optimized,host,measured_at,busy,"
                 "candidate,revision,seconds,spread,samples,failure,second_seconds"
               : "machine,format,m,k,experts,threads,n,variant,revision,seconds,spread,samples,"
                 "failure,measured_at");
    return qt_db_races(db, NULL, races ? print_race : print_measurements,
                       &(struct printer){.csv = true});
}

// The check comes first, so that a bad file prints nothing.
static bool export_file(struct qt_db *db, const struct qt_options *options) {
    return qt_db_verify(db, &(struct qt_db_totals){0}) &&
           (options->own[CSV] ? export_csv : export_json)(db, options->own[RACES]);
}

static int export_db(const struct qt_options *options) {
    if (options->json && options->own[CSV])
        return qt_usage_error("give --json or --csv, not both");
    return qt_with_chosen_db(options, QT_DB_COPY, export_file);
}

const struct qt_command qt_db_export_command = {
    .name = "db export",
    .usage = "[FILE]",
    .summary = "print a database as JSON or CSV",
    .own = {[CSV] = {"csv", NULL, "print the times of matrix products as CSV"},
            [RACES] = {"races", NULL, "with --csv, the times of every operation with their races"}},
    .max_operands = 1,
    .run = export_db,
};
