#include "tuner/cli/options.h"

#include "tuner/cli/output.h"
#include "variants/matmul/variant.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_BUDGET = 7 * 24 * 3600 };

const struct qt_flag_help qt_shared_flags[QT_SHARED_FLAGS] = {
    {"model", "FILE", "a GGUF model; may be repeated"},
    {"operation", "LIST", "only these operations, such as matmul,attention"},
    {"format", "LIST", "only these formats, such as q4_k,iq2_xxs"},
    {"shape", "LIST", "weight shapes as rows x row length, such as 4096x4096"},
    {"context", "LIST", "the tokens that the context will hold, such as 8192"},
    {"cache-type", "LIST", "types of the KV cache, such as f16,q8_0, or q8_0/q4_0 for K and V"},
    {"batch", "LIST", "activation columns (tokens), such as 1,8,512"},
    {"threads", "LIST", "thread counts, such as 4,8"},
    {"budget", "SECONDS", "how long to measure"},
    {"db", "FILE", "the tuning database (default: $QTUNE_DB, else the user's)"},
    {"ggml", "DIR", "the folder of libggml (default: that of the llama.cpp on PATH)"},
    {"json", NULL, "print the result as JSON"},
    {"help", NULL, "print this help"},
    {"version", NULL, "print the version"},
};

bool qt_parse_count(const char *flag, const char *text, int64_t most, int64_t *out) {
    char *end;
    *out = strtoll(text, &end, 10);
    if (isdigit((unsigned char)text[0]) && !*end && *out >= 1 && *out <= most)
        return true;
    qt_error("--%s: '%s' is not a whole number from 1 to %lld", flag, text, (long long)most);
    return false;
}

bool qt_numbers_add(struct qt_numbers *numbers, int number) {
    int place = 0;
    while (place < numbers->count && numbers->at[place] < number)
        place++;
    if (place < numbers->count && numbers->at[place] == number)
        return true;
    if (numbers->count == QT_MAX_LIST)
        return false;
    for (int i = numbers->count++; i > place; i--)
        numbers->at[i] = numbers->at[i - 1];
    numbers->at[place] = number;
    return true;
}

static bool too_many(const char *flag, int most) {
    qt_error("--%s takes at most %d values", flag, most);
    return false;
}

static bool add_number(const char *flag, const char *text, int most, struct qt_numbers *numbers) {
    int64_t number;
    return qt_parse_count(flag, text, most, &number) &&
           (qt_numbers_add(numbers, (int)number) || too_many(flag, QT_MAX_LIST));
}

static bool add_operation(struct qt_options *options, const char *name) {
    const struct qt_operation *named = qt_operation_named(name);
    if (named)
        return options->operations[qt_operation_index(named)] = true;
    char names[256] = "";
    QT_EACH_OPERATION (operation)
        snprintf(strchr(names, '\0'), 32, " %s", operation->name);
    return !qt_error("--operation: '%s' is not one of%s", name, names);
}

static bool add_format(struct qt_options *options, const char *name) {
    bool known = false;
    QT_EACH_OPERATION (operation)
        for (int format = 0; format < operation->format_count; format++)
            if (!strcasecmp(name, operation->format_name(format)))
                known = options->formats[qt_operation_index(operation)][format] = true;
#define NAME_OF(format, ...) " " #format
    return known || !qt_error("--format: '%s' is not one of" QT_FORMATS(
                                  NAME_OF) ", nor another that `qtune info --json` lists",
                              name);
}

static bool add_cache_type(struct qt_options *options, const char *name) {
    char names[256] = "";
    bool known = false;
    QT_EACH_OPERATION (operation)
        for (int format = 0; operation->reads_kv_cache && format < operation->format_count;
             format++) {
            const char *own = operation->format_name(format);
            if (!strcasecmp(name, own))
                known = options->cache_types[qt_operation_index(operation)][format] = true;
            if (!strchr(own, '/'))
                snprintf(strchr(names, '\0'), sizeof names - strlen(names), " %s", own);
        }
    return known || !qt_error("--cache-type: '%s' is not one of%s, nor two different ones as K/V",
                              name, names);
}

bool qt_is_selected(const struct qt_options *options, const struct qt_operation *operation,
                    int format) {
    const int index = qt_operation_index(operation);
    const uint32_t given = options->given;
    if (given & QT_FLAG_OPERATION && !options->operations[index])
        return false;
    if (operation->reads_kv_cache && given & QT_FLAG_CACHE_TYPE)
        return options->cache_types[index][format];
    if (!qt_has_weights(operation) && !(given & QT_FLAG_OPERATION))
        return (operation->reads_kv_cache && given & QT_FLAG_CONTEXT) ||
               !(given & (QT_FLAG_FORMAT | QT_FLAG_SHAPE));
    return !(given & QT_FLAG_FORMAT) || options->formats[index][format];
}

static bool add_shape(struct qt_options *options, char *text) {
    char *cross = strpbrk(text, "xX");
    if (!cross) {
        qt_error("--shape: '%s' is not of the form MxK, such as 4096x4096", text);
        return false;
    }
    *cross = '\0';
    struct qt_matrix_size shape;
    if (!qt_parse_count("shape", text, QT_MAX_DEPTH, &shape.m) ||
        !qt_parse_count("shape", cross + 1, QT_MAX_DEPTH, &shape.k))
        return false;
    for (int i = 0; i < options->shape_count; i++)
        if (options->shapes[i].m == shape.m && options->shapes[i].k == shape.k)
            return true;
    if (options->shape_count == QT_MAX_LIST)
        return too_many("shape", QT_MAX_LIST);
    options->shapes[options->shape_count++] = shape;
    return true;
}

static bool add_item(struct qt_options *options, enum qt_flag flag, char *item) {
    switch (flag) {
    case QT_FLAG_OPERATION:
        return add_operation(options, item);
    case QT_FLAG_FORMAT:
        return add_format(options, item);
    case QT_FLAG_SHAPE:
        return add_shape(options, item);
    case QT_FLAG_CONTEXT:
        return add_number("context", item, QT_MAX_CONTEXT, &options->contexts);
    case QT_FLAG_CACHE_TYPE:
        return add_cache_type(options, item);
    case QT_FLAG_BATCH:
        return add_number("batch", item, QT_MAX_BATCH, &options->batches);
    default:
        return add_number("threads", item, QT_MAX_THREAD_COUNT, &options->threads);
    }
}

static bool add_list(struct qt_options *options, enum qt_flag flag, const char *list) {
    char *copy = qt_need(strdup(list));
    bool ok = true;
    for (char *rest = copy; ok && rest;)
        ok = add_item(options, flag, strsep(&rest, ","));
    free(copy);
    return ok;
}

static bool set_budget(struct qt_options *options, const char *text) {
    char *end;
    options->budget = strtod(text, &end);
    if (!*end && options->budget > 0 && options->budget <= LONGEST_BUDGET)
        return true;
    qt_error("--budget: '%s' is not a number of seconds above 0 and up to %d", text,
             LONGEST_BUDGET);
    return false;
}

static bool set_path(const char *flag, const char *value, const char **path) {
    if (*path || !*value) {
        qt_error(*path ? "--%s is given twice" : "--%s is empty", flag);
        return false;
    }
    *path = value;
    return true;
}

bool qt_set_flag(struct qt_options *options, enum qt_flag flag, const char *value) {
    options->given |= flag;
    switch (flag) {
    case QT_FLAG_MODEL:
        if (options->model_count == QT_MAX_LIST)
            return too_many("model", QT_MAX_LIST);
        return set_path("model", value, &options->models[options->model_count++]);
    case QT_FLAG_DB:
        return set_path("db", value, &options->db);
    case QT_FLAG_GGML:
        if (options->ggml_count == QT_MAX_GGML)
            return too_many("ggml", QT_MAX_GGML);
        return set_path("ggml", value, &options->ggml[options->ggml_count++]);
    case QT_FLAG_BUDGET:
        return set_budget(options, value);
    case QT_FLAG_JSON:
        options->json = true;
        return true;
    case QT_FLAG_HELP:
    case QT_FLAG_VERSION:
        return true;
    default:
        return add_list(options, flag, value);
    }
}
