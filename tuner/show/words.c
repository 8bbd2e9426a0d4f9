#include "tuner/show/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const double MIB = 1 << 20;

QT_PRINTF(2) static void add(struct qt_words *words, const char *format, ...) {
    const size_t used = strlen(words->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words->text + used, sizeof words->text - used, format, arguments);
    va_end(arguments);
}

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

struct qt_words qt_entry_title(const struct qt_entry *entry) {
    struct qt_words words = {""};
    add(&words, "%s, %d thread%s", qt_shape_title(&entry->plan->shape).text, entry->threads,
        plural(entry->threads));
    return words;
}

struct qt_words qt_hold_words(const struct qt_entry *entry) {
    const struct qt_plan *plan = entry->plan;
    struct qt_words words = {""};
    if (!qt_has_weights(plan->shape.operation))
        return (struct qt_words){"no weights"};
    add(&words, "%s (%s%s), ", qt_hold_name(plan->hold), qt_basis_name(plan->basis),
        plan->doubtful ? ", doubtful" : "");
    if (!plan->pack_bytes)
        add(&words, "no pack");
    else
        add(&words, "%.1f MiB%s", (double)entry->planned->pack_bytes / MIB,
            plan->reads_original ? " beside the file's blocks" : "");
    if (entry->refused.count)
        add(&words, " for %" PRId64 " of %" PRId64 " matrices", entry->planned->packed_slices,
            entry->planned->slices);
    if (plan->hold != QT_HOLD_HOST && entry->planned->prefers_repacking)
        add(&words, "; without a pack, llama.cpp repacks it if it can");
    if (plan->hold != QT_HOLD_HOST && !isnan(qt_workload_gain(plan)))
        add(&words, "; %.2fx llama.cpp over the workload", qt_workload_gain(plan));
    const enum qt_hold rival = qt_rival_hold(plan);
    if (rival != plan->hold && !plan->doubtful)
        add(&words, "; %s would take %+.0f%%", qt_hold_name(rival),
            100 * (plan->seconds[rival] / plan->seconds[plan->hold] - 1));
    return words;
}

struct qt_entry_table qt_entry_table(const struct qt_entry *entry, int index) {
    static const char for_blas[] =
        "Where llama.cpp would use BLAS (with QTUNE_PRECISION=int8, as above):";
    const struct qt_entry_table tables[QT_ENTRY_TABLES] = {
        {NULL, &entry->ranges},
        {for_blas, &entry->for_blas},
        {"Where the budget refuses the pack:", &entry->refused},
        {for_blas, &entry->refused_for_blas},
    };
    return tables[index];
}

struct qt_words qt_range_words(const struct qt_range *range) {
    struct qt_words words = {""};
    add(&words, "%" PRId64, range->first_n);
    if (range->last_n == INT64_MAX)
        add(&words, "+");
    else if (range->last_n > range->first_n)
        add(&words, "-%" PRId64, range->last_n);
    return words;
}

static void add_basis(struct qt_words *words, const struct qt_entry *entry,
                      const struct qt_choice *choice) {
    add(words, "%s", qt_basis_name(choice->basis));
    if (choice->race && choice->basis == QT_BASIS_BORROWED) {
        const struct qt_race *race = choice->race;
        const bool other_shape = qt_compare_shapes(&race->shape, &entry->plan->shape) != 0;
        if (other_shape)
            add(words, " from %s", race->shape.operation->label(&race->shape).text);
        if (race->threads != entry->threads)
            add(words, " %s %d thread%s", other_shape ? "on" : "from", race->threads,
                plural(race->threads));
    }
    if (choice->stale)
        add(words, ", stale");
    if (choice->race && choice->race->busy)
        add(words, ", busy");
    if (choice->race && choice->race->implausible)
        add(words, ", implausible");
    if (choice->vetoed)
        add(words, ", vetoed");
}

void qt_range_cells(const struct qt_entry *entry, const struct qt_range *range,
                    struct qt_words cells[QT_RANGE_COLUMNS]) {
    const struct qt_choice *choice = &range->choice;
    memset(cells, 0, QT_RANGE_COLUMNS * sizeof *cells);
    cells[0] = qt_range_words(range);
    add(&cells[1], "%s", choice->candidate->name);
    if (choice->race) {
        add(&cells[2], "%" PRId64, choice->race->n);
        add(&cells[3], "%.1f", 1e6 * choice->seconds);
    }
    if (choice->runner_up) {
        const double margin = qt_margin(choice);
        add(&cells[4], "%s", choice->runner_up->name);
        add(&cells[5], "%s%+.0f%%", fabs(margin) <= choice->noise ? "tie, " : "", 100 * margin);
    }
    if (!isnan(qt_gain(choice)))
        add(&cells[6], "%.2fx", qt_gain(choice));
    add_basis(&cells[7], entry, choice);
    for (int i = 0; i < QT_RANGE_COLUMNS; i++)
        if (!*cells[i].text)
            add(&cells[i], "-");
}

static void add_memory_fact(const struct qt_report *report, json_t *facts) {
    const double budget = (double)report->harness->settings.pack_bytes / MIB;
    qt_add_fact(facts, "packs",
                report->model
                    ? qt_text("%.1f MiB of a budget of %.0f MiB",
                              (double)(report->plans.pack_bytes - report->plans.shared_bytes) / MIB,
                              budget)
                    : qt_text("a budget of %.0f MiB; sizes below are for one matrix", budget));
    const struct qt_plans *plans = &report->plans;
    if (*plans->pack_file)
        qt_add_fact(facts, "pack file",
                    qt_text("%s: %.1f MiB, shared and outside the budget", plans->pack_file,
                            (double)plans->shared_bytes / MIB));
    if (*plans->complaint.text)
        qt_add_fact(facts, "not used", qt_text("%s", plans->complaint.text));
    if (plans->stock_bytes)
        qt_add_fact(facts, "resident",
                    qt_text("%.1f MiB of weights, %.2fx the %.1f MiB of stock without repacking",
                            (double)plans->resident_bytes / MIB,
                            (double)plans->resident_bytes / (double)plans->stock_bytes,
                            (double)plans->stock_bytes / MIB));
}

json_t *qt_report_facts(const struct qt_report *report) {
    const struct qt_harness *harness = report->harness;
    const struct qt_races_status *status = &report->races->status;
    json_t *facts = qt_need(json_array());
    for (int i = 0; i < report->verdicts.count; i++)
        qt_add_verdict_facts(facts, &report->verdicts.at[i], report->races);
    qt_add_fact(facts, "machine", qt_text("%s (%s)", harness->machine.name, harness->machine.key));
    qt_add_fact(facts, "database", qt_text("%s", status->message.text));
    // Who wonders why a shipped file is not used wants to see how its machines differ.
    if (!status->rows && json_array_size(report->other_machines)) {
        qt_add_fact(facts, "this is", qt_text("%s", harness->machine.identity));
        for (size_t i = 0; i < json_array_size(report->other_machines); i++) {
            const json_t *other = json_array_get(report->other_machines, i);
            qt_add_fact(facts, "it holds",
                        qt_text("%s", json_string_value(json_object_get(other, "identity"))));
        }
    }
    const int host = harness->host;
    qt_add_fact(facts, "host",
                host < 0 ? qt_text("none: %s", harness->no_host.text)
                         : qt_text("%s", harness->peers[host].info.name));
    for (int i = 0; report->model && i < report->model->file_count; i++)
        qt_add_fact(facts, "model", qt_text("%s", report->model->files[i].path));
    qt_add_fact(facts, "workload", qt_text("%s", qt_workload_name(harness->settings.workload)));
    add_memory_fact(report, facts);
    for (int i = 0; i < report->races->failure_count; i++) {
        const struct qt_failure *failure = &report->races->failures[i];
        qt_add_fact(facts, "failed",
                    qt_text("%s for %s%s: %s", failure->candidate->name,
                            qt_format_title(failure->operation, failure->format).text,
                            failure->stale ? " (stale)" : "", failure->cause));
    }
    return facts;
}
