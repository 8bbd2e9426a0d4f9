// The dispatch map. Only the registry's names and numbers reach it, so nothing needs escaping.
#include <math.h>

#include "tuner/show/colours.h"
#include "tuner/show/figures.h"
#include "tuner/show/words.h"

enum { OCTAVES = 10 };
// A name seldom fits a piece, so a piece bears its number in the key, if it is this wide in
// percent.
static const double LABELLED_WIDTH = 4.5;

static int number_of(const struct qt_report *report, const char *name) {
    return 1 + (int)json_integer_value(json_object_get(report->dispatched, name));
}

// Percent of the map's width to the left of n.
static double place(double n) {
    return fmin(100, 100 * log2(n) / OCTAVES);
}

static void draw_gain(FILE *out, const struct qt_entry *entry, int64_t n) {
    const struct qt_choice choice = qt_plan_explain(entry->plan, true, n, entry->threads, NULL);
    if (isnan(qt_gain(&choice)))
        fputs("<td class='number'>-", out);
    else
        fprintf(out, "<td class='number'>%.2fx", qt_gain(&choice));
}

static bool has_one_thread_count(const struct qt_report *report) {
    return report->entry_count &&
           report->entries[0].threads == report->entries[report->entry_count - 1].threads;
}

static void draw_row(FILE *out, const struct qt_report *report, int index) {
    const struct qt_entry *entry = &report->entries[index];
    fprintf(out, "<tr><td><a href='#plan%d'>%s</a><td>%s", index,
            has_one_thread_count(report) ? qt_shape_title(&entry->plan->shape).text
                                         : qt_entry_title(entry).text,
            qt_hold_name(entry->plan->hold));
    draw_gain(out, entry, 1);
    draw_gain(out, entry, qt_prompt_n(qt_token_share(&entry->plan->shape)));
    fputs("<td><div class='bar'>", out);
    for (int i = 0; i < entry->ranges.count; i++) {
        const struct qt_range *range = &entry->ranges.at[i];
        const char *name = range->choice.candidate->name,
                   *basis = qt_basis_name(range->choice.basis);
        const double width = place((double)range->last_n + 1) - place((double)range->first_n);
        fprintf(out, "<span class='piece %s %s' style='width:%.2f%%' title='n = %s: %s, %s%s'>",
                qt_colour_of(report, name), basis, width, qt_range_words(range).text, name, basis,
                range->choice.race && qt_is_doubtful(range->choice.race) ? ", doubtful" : "");
        if (width >= LABELLED_WIDTH)
            fprintf(out, "%d", number_of(report, name));
        fputs("</span>", out);
    }
    fputs("</div>\n", out);
}

void qt_draw_dispatch_map(FILE *out, const struct qt_report *report) {
    fputs("<div class='scroll'><table class='map'><tr><th>shape", out);
    if (has_one_thread_count(report))
        fprintf(out, ", %d thread%s", report->entries->threads,
                report->entries->threads == 1 ? "" : "s");
    fputs("<th>held<th class='number'>token<th class='number'>prompt<th><div class='bar'>", out);
    for (int octave = 0; octave < OCTAVES; octave++)
        fprintf(out, "<span class='tick' style='width:%g%%'>%s%d</span>", place(2),
                octave ? "" : "n = ", 1 << octave);
    fputs("</div>\n", out);
    for (int i = 0; i < report->entry_count; i++)
        draw_row(out, report, i);
    fputs("</table></div>\n<p>", out);
    const char *name;
    json_t *number;
    json_object_foreach(report->dispatched, name, number) {
        char key[80];
        snprintf(key, sizeof key, "%d: %s", number_of(report, name), name);
        qt_draw_key(out, qt_colour_of(report, name), key);
    }
    fputs("</p>\n", out);
}
