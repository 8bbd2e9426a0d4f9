#include "tuner/cli/output.h"

#include "tuner/cli/progress.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

void *qt_need(void *allocated) {
    if (allocated)
        return allocated;
    fputs("qtune: out of memory\n", stderr);
    exit(QT_EXIT_FAILED);
}

static char *formatted(const char *format, va_list arguments) {
    char *text;
    return qt_need(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

// Declares `text` as the function's formatted arguments.
#define FORMAT_INTO(text, format)                                                                  \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    char *(text) = formatted(format, arguments);                                                   \
    va_end(arguments)

char *qt_text(const char *format, ...) {
    FORMAT_INTO(text, format);
    return text;
}

static bool reorders_text(wchar_t c) {
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

// Also counts the terminal cells that the result takes.
static char *escaped(const char *text, int *width) {
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    const locale_t before = uselocale(utf8);
    size_t left = strlen(text);
    char *const result = qt_need(malloc(4 * left + 1));
    char *out = result;
    *width = 0;
    while (left) {
        wchar_t c;
        size_t length = mbrtowc(&c, text, left, &(mbstate_t){0});
        if (length <= left && iswprint(c) && !reorders_text(c)) {
            out = mempcpy(out, text, length);
            *width += wcwidth(c);
        } else {
            length = 1;
            out += sprintf(out, "\\x%02x", (unsigned char)*text);
            *width += 4;
        }
        text += length;
        left -= length;
    }
    *out = '\0';
    uselocale(before);
    return result;
}

char *qt_printable(const char *text) {
    return escaped(text, &(int){0});
}

char *qt_shell_word(const char *text) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:,@%";
    if (*text && !text[strspn(text, plain)])
        return qt_need(strdup(text));
    char *const word = qt_need(malloc(4 * strlen(text) + 3));
    char *out = stpcpy(word, "'");
    for (; *text; text++)
        out = *text == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, text, 1);
    stpcpy(out, "'");
    return word;
}

// Frees the text.
static void print_line(FILE *stream, char *text) {
    qt_progress_clear();
    char *safe = qt_printable(text);
    fprintf(stream, "%s%s\n", stream == stderr ? "qtune: " : "", safe);
    free(safe);
    free(text);
}

void qt_line(const char *format, ...) {
    FORMAT_INTO(text, format);
    print_line(stdout, text);
}

void qt_note(const char *format, ...) {
    FORMAT_INTO(text, format);
    print_line(stderr, text);
}

int qt_error(const char *format, ...) {
    FORMAT_INTO(text, format);
    print_line(stderr, text);
    return QT_EXIT_FAILED;
}

int qt_usage_error(const char *format, ...) {
    FORMAT_INTO(text, format);
    print_line(stderr, text);
    return QT_EXIT_USAGE;
}

json_t *qt_json_text(const char *text) {
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    if (!string) {
        char *safe = qt_printable(text);
        string = json_string(safe);
        free(safe);
    }
    return string;
}

json_t *qt_json_number(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

void qt_print_json(json_t *value) {
    json_dumpf(qt_need(value), stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
}

struct cell {
    char *text;
    int width;
};

struct column {
    int width;
    bool right;
};

struct qt_table {
    struct cell *cells;
    int cell_count, column_count;
    struct column columns[];
};

struct qt_table *qt_table_new(const char *headings) {
    struct qt_table *table =
        qt_need(calloc(1, sizeof *table + (strlen(headings) + 1) * sizeof(struct column)));
    char *copy = qt_need(strdup(headings));
    for (char *rest = copy; rest;) {
        const char *heading = strsep(&rest, "|");
        const bool right = *heading == '>';
        table->columns[table->column_count++].right = right;
        qt_table_cell(table, "%s", heading + right);
    }
    free(copy);
    return table;
}

void qt_table_cell(struct qt_table *table, const char *format, ...) {
    FORMAT_INTO(text, format);
    table->cells = qt_need(reallocarray(table->cells, table->cell_count + 1, sizeof(struct cell)));
    struct column *column = &table->columns[table->cell_count % table->column_count];
    struct cell *cell = &table->cells[table->cell_count++];
    cell->text = escaped(text, &cell->width);
    if (cell->width > column->width)
        column->width = cell->width;
    free(text);
}

void qt_table_figure(struct qt_table *table, double figure, int decimals, const char *unit) {
    if (isfinite(figure))
        qt_table_cell(table, "%.*f%s", decimals, figure, unit);
    else
        qt_table_cell(table, "-");
}

void qt_table_end_row(struct qt_table *table) {
    while (table->cell_count % table->column_count)
        qt_table_cell(table, "%s", "");
}

void qt_table_print(struct qt_table *table) {
    qt_table_end_row(table);
    int gap = 0; // spaces are printed only when text follows them
    for (int i = 0; i < table->cell_count; i++) {
        const struct cell *cell = &table->cells[i];
        const struct column *column = &table->columns[i % table->column_count];
        const int padding = column->width - cell->width;
        gap += column->right ? padding : 0;
        if (*cell->text) {
            printf("%*s%s", gap, "", cell->text);
            gap = 0;
        }
        gap += 2 + (column->right ? 0 : padding);
        if ((i + 1) % table->column_count == 0) {
            putchar('\n');
            gap = 0;
        }
    }
    qt_table_free(table);
}

void qt_table_free(struct qt_table *table) {
    for (int i = 0; i < table->cell_count; i++)
        free(table->cells[i].text);
    free(table->cells);
    free(table);
}

void qt_add_fact(json_t *facts, const char *name, char *text) {
    json_array_append_new(facts, json_pack("[s, o]", name, qt_json_text(text)));
    free(text);
}

void qt_print_facts(json_t *facts) {
    for (size_t i = 0; i < json_array_size(facts); i++) {
        const json_t *fact = json_array_get(facts, i);
        qt_line("%-9s %s", json_string_value(json_array_get(fact, 0)),
                json_string_value(json_array_get(fact, 1)));
    }
    json_decref(facts);
}
