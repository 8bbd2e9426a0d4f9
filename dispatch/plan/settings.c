#include "dispatch/plan/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "dispatch/machine/resources.h"
#include "variants/permission/permission.h"

enum { MAX_LOG = 2, MB_SHIFT = 20 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void complain(struct qt_error *error, const char *name, const char *expected) {
    qt_fail(error, "%s%s%s=%.60s is not %s", error->text, *error->text ? "; " : "", name,
            variable(name), expected);
}

static void add_word(char *text, size_t size, const char *separator, const char *word) {
    const size_t used = strlen(text);
    snprintf(text + used, size - used, "%s%s", used ? separator : "", word);
}

static void read_path(const char *name, char path[PATH_MAX], struct qt_error *error) {
    const char *value = variable(name);
    if (value && strlen(value) >= PATH_MAX)
        complain(error, name, "short enough for a path");
    else if (value)
        snprintf(path, PATH_MAX, "%s", value);
}

// -1 if it is unset or bad.
static int64_t read_number(const char *name, int64_t most, const char *expected,
                           struct qt_error *error) {
    const char *value = variable(name);
    if (!value)
        return -1;
    char *end;
    const long long number = strtoll(value, &end, 10);
    if (isdigit((unsigned char)*value) && !*end && number <= most)
        return number;
    complain(error, name, expected);
    return -1;
}

static enum qt_workload read_workload(struct qt_error *error) {
    const char *value = variable("QTUNE_WORKLOAD");
    if (!value)
        return QT_BALANCED;
    for (enum qt_workload workload = 0; workload < QT_WORKLOAD_COUNT; workload++)
        if (!strcasecmp(value, qt_workload_name(workload)))
            return workload;
    complain(error, "QTUNE_WORKLOAD", "prompt, generate or balanced");
    return QT_BALANCED;
}

static bool read_precision(struct qt_error *error) {
    const char *value = variable("QTUNE_PRECISION");
    if (value && strcasecmp(value, "int8") != 0 && strcasecmp(value, "host") != 0)
        complain(error, "QTUNE_PRECISION", "host or int8");
    return value && !strcasecmp(value, "int8");
}

static uint32_t read_isa(struct qt_error *error) {
    const char *value = variable("QTUNE_ISA");
    if (!value)
        return UINT32_MAX;
    char names[160] = "one of";
    for (const struct qt_isa *isa = qt_isas; isa->name; isa++) {
        if (!strcasecmp(value, isa->name))
            return isa->allowed;
        add_word(names, sizeof names, isa == qt_isas ? " " : ", ", isa->name);
    }
    complain(error, "QTUNE_ISA", names);
    return UINT32_MAX;
}

bool qt_settings_force(const struct qt_settings *settings, const struct qt_candidate *candidate) {
    const char *prefix = settings->variant;
    return *prefix && !strncasecmp(candidate->name, prefix, strlen(prefix));
}

static bool forces_any(const struct qt_settings *settings, uint32_t allowed) {
    QT_EACH_OPERATION (operation) {
        const struct qt_candidate *candidate;
        for (int i = 0; (candidate = operation->candidate_at(i)); i++)
            if (qt_settings_force(settings, candidate) && !(candidate->features & ~allowed))
                return true;
    }
    return false;
}

static void read_variant(struct qt_settings *settings, struct qt_error *error) {
    const char *prefix = variable("QTUNE_VARIANT");
    if (!prefix)
        return;
    const size_t length = snprintf(settings->variant, sizeof settings->variant, "%s", prefix);
    if (length < sizeof settings->variant && forces_any(settings, settings->allowed)) {
        settings->may_request |= !forces_any(settings, settings->allowed & ~QT_CPU_ON_REQUEST);
        return;
    }
    settings->variant[0] = '\0';
    complain(error, "QTUNE_VARIANT", "the start of a variant that `qtune info` lists");
}

static void read_off(struct qt_settings *settings, struct qt_error *error) {
    for (const char *rest = variable("QTUNE_OFF"); rest && *rest; rest += *rest == ',') {
        char name[32];
        const int length = (int)strcspn(rest, ",");
        snprintf(name, sizeof name, "%.*s", length, rest);
        const struct qt_operation *named = qt_operation_named(name);
        if (!named) {
            char names[160] = "a list out of";
            QT_EACH_OPERATION (operation)
                add_word(names, sizeof names, qt_operation_index(operation) ? ", " : " ",
                         operation->name);
            complain(error, "QTUNE_OFF", names);
            memset(settings->off, 0, sizeof settings->off);
            return;
        }
        settings->off[qt_operation_index(named)] = true;
        rest += length;
    }
}

bool qt_settings_read(struct qt_settings *settings, struct qt_error *error) {
    *settings = (struct qt_settings){0};
    error->text[0] = '\0';
    read_path("QTUNE_DB", settings->db, error);
    read_path("QTUNE_STATS", settings->stats, error);
    read_path("QTUNE_RECORD", settings->record, error);
    read_path("QTUNE_PACK_FILE", settings->pack_file, error);
    const int64_t megabytes =
        read_number("QTUNE_PACK_MB", INT64_MAX >> MB_SHIFT, "a whole number of megabytes", error);
    settings->pack_bytes = megabytes < 0 ? qt_available_memory("") / 2 : megabytes << MB_SHIFT;
    settings->pack_bytes_given = megabytes >= 0;
    const int64_t log = read_number("QTUNE_LOG", MAX_LOG, "0, 1 or 2", error);
    settings->log = log < 0 ? 1 : (int)log;
    settings->workload = read_workload(error);
    settings->int8 = read_precision(error);
    const uint32_t isa = read_isa(error);
    settings->allowed = qt_cpu_features() & isa & ~(qt_why_refused() ? QT_CPU_ON_REQUEST : 0);
    settings->may_request = isa != UINT32_MAX && isa & QT_CPU_ON_REQUEST;
    read_variant(settings, error);
    read_off(settings, error);
    return !error->text[0];
}
