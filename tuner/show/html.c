// One page with no script, font or picture from elsewhere.
#include <stdlib.h>
#include <string.h>

#include "tuner/measure/probes.h"
#include "tuner/show/figures.h"
#include "tuner/show/words.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width'>\n"
    "<meta http-equiv='Content-Security-Policy' "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>qtune report</title>\n<style>\n"
    ":root{color-scheme:light dark;--text:#1c1f24;--faint:#5d6570;--rule:#dfe2e6;--page:#fff}\n"
    "@media(prefers-color-scheme:dark){"
    ":root{--text:#e4e6ea;--faint:#9aa2ad;--rule:#363b43;--page:#16181c}}\n"
    "body{font:14px/1.5 system-ui,sans-serif;color:var(--text);background:var(--page);"
    "max-width:1080px;margin:2em auto;padding:0 1em}\n"
    "h2{margin-top:1.8em}h3{margin:2em 0 0}h3+p{margin:0}a{color:inherit}\n"
    ".note,figcaption,th{color:var(--faint)}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse}\n"
    "th,td{text-align:left;font-weight:400;padding:2px 16px 2px 0;vertical-align:top}\n"
    ".scroll td,.scroll th{white-space:nowrap}.facts td{overflow-wrap:anywhere}\n"
    ".ranges{font-size:13px}.ranges td{border-top:1px solid var(--rule)}\n"
    ".number{text-align:right;font-variant-numeric:tabular-nums}\n"
    ".map{width:100%}.map tr>:last-child{width:100%;min-width:460px;padding-right:0}\n"
    ".bar{display:flex;height:22px;width:0;min-width:100%}"
    ".bar span{flex:none;box-sizing:border-box;text-indent:4px;"
    "font-size:11px;line-height:22px}\n"
    ".tick{border-left:1px solid var(--rule)}\n"
    ".piece{--tint:color-mix(in srgb,var(--c) 40%,var(--page));background:var(--tint);"
    "box-shadow:inset -2px 0 var(--page),inset 0 -4px var(--c)}\n"
    ".borrowed{background:none}"
    ".default{background:repeating-linear-gradient(135deg,var(--tint) 0 2px,transparent 2px 6px);"
    "box-shadow:inset -2px 0 var(--page)}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:8px 32px;margin:12px 0}\n"
    "figure{margin:0;flex:0 1 520px}figcaption{font-size:12px}\n"
    "svg text{font-size:11px;fill:var(--faint)}svg "
    ".title{fill:var(--text)}.grid{stroke:var(--rule)}\n"
    "polyline{fill:none;stroke:var(--c);stroke-width:2}circle{fill:var(--c)}\n"
    ".crossover{stroke:var(--faint);stroke-dasharray:2 3}\n"
    ".key{white-space:nowrap;margin-right:12px}"
    ".key i{display:inline-block;width:18px;margin-right:5px;vertical-align:middle;"
    "border-top:3px solid var(--c)}p .key i{border-top-width:12px}\n"
    ".other{--c:#8c939d66}.other polyline{stroke-width:1}.host{--c:var(--text)}"
    ".vecdot{--c:#8c939d}.limit{--c:#d23f3f}\n"
    ".limit polyline,.dashed polyline{stroke-dasharray:6 4;stroke-width:1.5}"
    ".limit i,.dashed i{border-top-style:dashed}\n"
    ".small{--c:#b5651d}.large{--c:#5560c8}\n"
    ".c0{--c:#0b7bc1}.c1{--c:#e69f00}.c2{--c:#009e73}.c3{--c:#cc79a7}.c4{--c:#56b4e9}"
    ".c5{--c:#d55e00}.c6{--c:#8c62d6}.c7{--c:#9aa813}.c8{--c:#8c564b}.c9{--c:#17becf}\n"
    ".c10{--c:#d6249f}.c11{--c:#4b6b2f}\n"
    "</style>\n<h1>qtune report</h1>\n";

static void put_text(FILE *out, const char *text) {
    char *printable = qt_printable(text);
    for (const char *at = printable; *at; at++) {
        if (strchr("<>&'\"", *at))
            fprintf(out, "&#%d;", *at);
        else
            putc(*at, out);
    }
    free(printable);
}

static void put_limit(FILE *out, const struct qt_report *report, const char *limit,
                      const char *name, const char *suffix, const char *unit) {
    const json_t *pairs = json_object_get(report->limits, limit);
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        int threads;
        double value;
        json_unpack(json_array_get(pairs, i), "[i, f]", &threads, &value);
        if (!i)
            fprintf(out, "<tr><th>%s%s<td>", name, suffix);
        fprintf(out, "%s%.*f %s on %d thread%s", i ? ", " : "", value < 1e11, value / 1e9, unit,
                threads, threads == 1 ? "" : "s");
    }
}

static void put_facts(FILE *out, const struct qt_report *report) {
    json_t *facts = qt_report_facts(report);
    fputs("<table class='facts'>\n", out);
    for (size_t i = 0; i < json_array_size(facts); i++) {
        const json_t *fact = json_array_get(facts, i);
        fprintf(out, "<tr><th>%s<td>", json_string_value(json_array_get(fact, 0)));
        put_text(out, json_string_value(json_array_get(fact, 1)));
        putc('\n', out);
    }
    json_decref(facts);
    json_t *shown = json_object(); // by name, as operations share them
    QT_EACH_OPERATION (operation)
        for (int format = 0; format < operation->format_count; format++) {
            const struct qt_peak *peak = operation->peak_of(format);
            if (!json_object_get(shown, peak->name))
                put_limit(out, report, qt_peak_limit(peak).text, peak->name, " peak", "GOP/s");
            json_object_set_new(shown, peak->name, json_true());
        }
    json_decref(shown);
    put_limit(out, report, QT_READ_LIMIT, "memory", "", "GB/s");
    fputs("</table>\n", out);
}

static void put_ranges(FILE *out, const struct qt_entry *entry, const struct qt_ranges *ranges) {
    char headings[] = QT_RANGE_HEADINGS, *rest = headings;
    const char *styles[QT_RANGE_COLUMNS];
    fputs("<div class='scroll'><table class='ranges'><tr>", out);
    for (int column = 0; column < QT_RANGE_COLUMNS; column++) {
        const char *heading = strsep(&rest, "|");
        styles[column] = *heading == '>' ? " class='number'" : "";
        fprintf(out, "<th%s>%s", styles[column], heading + (*heading == '>'));
    }
    for (int i = 0; i < ranges->count; i++) {
        struct qt_words cells[QT_RANGE_COLUMNS];
        qt_range_cells(entry, &ranges->at[i], cells);
        fputs("\n<tr>", out);
        for (int column = 0; column < QT_RANGE_COLUMNS; column++) {
            fprintf(out, "<td%s>", styles[column]);
            put_text(out, cells[column].text);
        }
    }
    fputs("</table></div>\n", out);
}

static void put_entry(FILE *out, const struct qt_report *report, int index) {
    const struct qt_entry *entry = &report->entries[index];
    fprintf(out, "<h3 id='plan%d'>", index);
    put_text(out, qt_entry_title(entry).text);
    fputs("</h3><p>", out);
    put_text(out, qt_hold_words(entry).text);
    fputs("</p>\n<div class='figures'>", out);
    qt_draw_speed(out, report, entry);
    qt_draw_scaling(out, report, entry);
    fputs("</div>\n", out);
    for (int i = 0; i < QT_ENTRY_TABLES; i++) {
        const struct qt_entry_table table = qt_entry_table(entry, i);
        if (table.ranges->count && table.heading)
            fprintf(out, "<p>%s</p>\n", table.heading);
        if (table.ranges->count)
            put_ranges(out, entry, table.ranges);
    }
}

void qt_show_html(const struct qt_report *report, FILE *out) {
    fputs(head, out);
    put_facts(out, report);
    fputs("<h2>Dispatch map</h2>\n<p class='note'>What runs for each shape, by the number of "
          "tokens n. A filled bar is measured or forced, an underlined one is borrowed from a near "
          "shape or thread count, and a hatched one is a default. The figures are the gain over "
          "llama.cpp for one token and for a prompt of 512.</p>\n",
          out);
    qt_draw_dispatch_map(out, report);
    fputs("<h2>Choices</h2>\n<p class='note'>Dotted uprights are crossovers, where the dispatched "
          "variant changes. Operands that fit a cache can pass the memory limit. Thread scaling is "
          "drawn where several thread counts were tuned. A margin is how much longer the runner-up "
          "takes, and a tie is one within the noise.</p>\n",
          out);
    for (int i = 0; i < report->entry_count; i++)
        put_entry(out, report, i);
    fputs("</html>\n", out);
}
