#include "tuner/tune/summary.h"

#include "tuner/cli/output.h"
#include "tuner/cli/shapes.h"
#include "tuner/host/ollama.h"
#include "tuner/inspect/inspect.h"
#include "tuner/verdict/wording.h"

#include <math.h>
#include <stdlib.h>

struct summary {
    const struct qt_options *options;
    const struct qt_tuning_db *db;
    const struct qt_advisor *advisor;
    const struct qt_tally *tally;
    const struct qt_closing *closing;
    const struct qt_recording *recording;
    struct qt_advice advice;
};

// The winner is that of the format's first measured target, which does the most work. The gain
// is over all of its targets.
struct standing {
    struct qt_outlook first;
    double gain;
};

// False if the format is not among the targets.
static bool standing_of(const struct summary *s, const struct qt_operation *operation, int format,
                        enum qt_phase phase, struct standing *standing) {
    const struct qt_plans *plans = &s->advisor->plans;
    double seconds = 0, host_seconds = 0;
    *standing = (struct standing){0};
    for (const struct qt_planned *at = plans->at; at < plans->at + plans->count; at++) {
        if (at->plan->shape.operation != operation || at->plan->shape.format != format)
            continue;
        const struct qt_outlook outlook =
            qt_outlook_of(s->advisor, at, phase, s->advice.threads[phase]);
        if (!standing->first.name || (!standing->first.seconds && outlook.seconds))
            standing->first = outlook;
        seconds += outlook.host_seconds ? outlook.seconds : 0;
        host_seconds += outlook.host_seconds;
    }
    standing->gain = seconds ? host_seconds / seconds : NAN;
    return standing->first.name != NULL;
}

// " --flag VALUE", or "" without a value.
static char *flag_text(const char *flag, const char *value) {
    if (!value)
        return qt_text("%s", "");
    char *word = qt_shell_word(value), *text = qt_text(" %s %s", flag, word);
    free(word);
    return text;
}

static bool only_embeds(const struct summary *s) {
    return s->advisor->targets->model.only_embeds;
}

// Takes both texts.
static char *joined(char *first, char *second) {
    char *text = qt_text("%s %s", first, second);
    free(first);
    free(second);
    return text;
}

static char *next_command(const struct summary *s) {
    const struct qt_options *options = s->options;
    char *db = flag_text("--db", options->db), *command = qt_text("qtune run%s --", db);
    free(db);
    for (int i = 0; i < options->operand_count; i++)
        command = joined(command, qt_shell_word(options->operands[i]));
    if (options->operand_count)
        return command;
    struct qt_model_verdict verdict = s->closing->verdict;
    verdict.settings[QT_THREADS].value = s->advice.threads[QT_GENERATION];
    verdict.settings[QT_BATCH_THREADS].value = s->advice.threads[QT_PROMPTING];
    const char *path = options->model_count ? options->models[0] : "MODEL.gguf";
    char *model = flag_text("-m", path), *program;
    if (qt_may_name_ollama_model(path))
        program = qt_text("ollama serve");
    else if (only_embeds(s))
        program =
            qt_text("llama-server%s --embeddings -t %d", model, s->advice.threads[QT_PROMPTING]);
    else
        program = qt_text("llama-server%s%s", model, qt_verdict_flags(&verdict).text);
    command = joined(command, program);
    free(model);
    return command;
}

// A prediction needs a model, and times at the batch sizes that llama.cpp uses.
static bool can_predict(const struct summary *s, enum qt_phase phase) {
    const struct qt_numbers *batches = s->advisor->batches;
    const bool typical = phase == QT_GENERATION
                             ? qt_generation_batch(batches) == 1 && !only_embeds(s)
                             : !batches->count || batches->at[batches->count - 1] >= 128;
    return typical && s->options->model_count && isfinite(s->advice.predicted_gain[phase]);
}

static json_t *standing_json(const struct standing *standing) {
    return json_pack("{s:s, s:b, s:o}", "variant", standing->first.name, "measured",
                     standing->first.seconds > 0, "over_host", qt_json_number(standing->gain));
}

static json_t *phase_json(const struct summary *s, enum qt_phase phase) {
    return json_pack("{s:i, s:o, s:o}", "threads", s->advice.threads[phase], "products_over_host",
                     qt_json_number(s->advice.product_gain[phase]), "predicted_speedup",
                     qt_json_number(can_predict(s, phase) ? s->advice.predicted_gain[phase] : NAN));
}

static void add_standings(const struct summary *s, const struct qt_operation *operation,
                          json_t *report) {
    for (int format = 0; format < operation->format_count; format++) {
        struct standing generation, prompt;
        if (standing_of(s, operation, format, QT_GENERATION, &generation) &&
            standing_of(s, operation, format, QT_PROMPTING, &prompt))
            json_array_append_new(
                qt_json_list(report, operation, "formats"),
                json_pack("{s:s, s:s, s:o, s:o}", "format", operation->format_name(format), "hold",
                          qt_hold_name(generation.first.hold), "generation",
                          standing_json(&generation), "prompt", standing_json(&prompt)));
    }
}

static void print_json(const struct summary *s) {
    const struct qt_harness *harness = s->db->harness;
    char *command = next_command(s);
    json_t *report =
        json_pack("{s:o, s:s, s:o, s:i, s:i, s:i, s:b, s:[], s:[], s:o, s:o, s:I, s:o}", "database",
                  qt_json_text(harness->settings.db), "machine", harness->machine.key, "ggml",
                  qt_peer_json(harness, harness->host), "measured", s->tally->measured, "kept",
                  s->tally->kept, "missing", s->tally->missing, "busy", qt_harness_is_busy(harness),
                  "formats", "failures", "generation", phase_json(s, QT_GENERATION), "prompt",
                  phase_json(s, QT_PROMPTING), "pack_bytes",
                  (json_int_t)s->advisor->plans.wanted_bytes, "command", qt_json_text(command));
    const struct qt_closing *closing = s->closing;
    json_object_update_new(
        report, json_pack("{s:i, s:o, s:o, s:o}", "doubtful", s->tally->doubtful, "verdict",
                          closing->has_verdict
                              ? qt_verdict_json(&closing->verdict, qt_planner_races(s->db->before))
                              : json_null(),
                          "why_no_verdict",
                          qt_json_text(*closing->why_none.text ? closing->why_none.text : NULL),
                          "recorded", qt_recording_json(s->recording)));
    QT_EACH_OPERATION (operation)
        add_standings(s, operation, report);
    for (const struct qt_failure *at = s->db->failures; at < s->db->failures + s->db->failure_count;
         at++)
        json_array_append_new(qt_json_list(report, at->operation, "failures"),
                              json_pack("{s:s, s:s, s:o}", "format",
                                        at->operation->format_name(at->format), "variant",
                                        at->candidate->name, "failure", qt_json_text(at->cause)));
    qt_print_json(report);
    free(command);
}

static char *winner_headings(const struct qt_numbers *batches, int first) {
    if (first == QT_PROMPTING)
        return qt_text("format|held|prompt|>gain");
    if (!batches->count)
        return qt_text("format|held|generation|>gain|prompt|>gain");
    if (batches->count == 1)
        return qt_text("format|held|n=%d|>gain", batches->at[0]);
    return qt_text("format|held|n=%d|>gain|n=%d|>gain", batches->at[0],
                   batches->at[batches->count - 1]);
}

static void print_winners(const struct summary *s) {
    const int phases = s->advisor->batches->count == 1 ? 1 : QT_PHASE_COUNT;
    const int first = only_embeds(s) && !s->advisor->batches->count ? QT_PROMPTING : QT_GENERATION;
    char *headings = winner_headings(s->advisor->batches, first);
    struct qt_table *table = qt_table_new(headings);
    free(headings);
    QT_EACH_OPERATION (operation)
        for (int format = 0; format < operation->format_count; format++) {
            struct standing standing;
            for (int phase = first;
                 phase < phases && standing_of(s, operation, format, phase, &standing); phase++) {
                if (phase == first) {
                    qt_table_cell(table, "%s", qt_format_title(operation, format).text);
                    qt_table_cell(table, "%s", qt_hold_name(standing.first.hold));
                }
                qt_table_cell(table, "%s%s", standing.first.name,
                              !standing.first.seconds   ? " (not measured)"
                              : standing.first.doubtful ? " (doubtful)"
                                                        : "");
                qt_table_figure(table, standing.gain, 2, "x");
            }
        }
    qt_table_print(table);
}

static void print_model_advice(const struct summary *s) {
    static const char *const names[] = {"generation", "prompts"};
    for (int phase = 0; phase < QT_PHASE_COUNT; phase++)
        if (can_predict(s, phase) && !s->closing->has_verdict)
            qt_line("Estimate for %s: %.2fx llama.cpp's speed (its products: %.2fx).", names[phase],
                    s->advice.predicted_gain[phase], s->advice.product_gain[phase]);
    const double wanted = (double)s->advisor->plans.wanted_bytes / (1 << 20);
    const double allowed = (double)s->advisor->plans.pack_bytes / (1 << 20);
    if (wanted > allowed)
        qt_line("Packs would take %.0f MiB, of which the budget (QTUNE_PACK_MB) allows %.0f.",
                wanted, allowed);
    else if (wanted > 0)
        qt_line("Packs will take %.0f MiB.", ceil(wanted));
    if (wanted > 0 && !*s->advisor->plans.pack_file) {
        char *db = flag_text("--db", s->options->db);
        char *model = flag_text("--model", s->options->models[0]);
        qt_line("To share them between processes: qtune pack%s%s", db, model);
        free(db);
        free(model);
    }
}

static void print_verdict(const struct summary *s) {
    if (*s->closing->why_none.text)
        qt_line("The model itself was not run: %s.", s->closing->why_none.text);
    if (!s->closing->has_verdict)
        return;
    json_t *facts = json_array();
    qt_add_verdict_facts(facts, &s->closing->verdict, qt_planner_races(s->db->before));
    putchar('\n');
    qt_print_facts(facts);
}

static void print_text(const struct summary *s) {
    const struct qt_harness *harness = s->db->harness;
    if (s->recording->count)
        qt_print_recording(s->recording);
    print_winners(s);
    if (s->options->model_count)
        qt_inspect_print_left(&s->advisor->targets->model);
    putchar('\n');
    if (harness->host >= 0)
        qt_line("Gains are over llama.cpp's own path in %s, built with %s.",
                harness->peers[harness->host].info.name,
                harness->peers[harness->host].info.features);
    if (s->options->model_count)
        print_model_advice(s);
    if (s->tally->doubtful)
        qt_line("The machine was busy, or times were implausible, in %d of the cases. These count "
                "in no gain, and the next run repeats them.",
                s->tally->doubtful);
    for (int i = 0; i < s->db->failure_count; i++) {
        const struct qt_failure *failure = &s->db->failures[i];
        qt_line("Not used for %s: %s (%s).",
                qt_format_title(failure->operation, failure->format).text, failure->candidate->name,
                failure->cause);
    }
    qt_line("%s: %d case%s measured now, %d kept from before.", harness->settings.db,
            s->tally->measured, s->tally->measured == 1 ? "" : "s", s->tally->kept);
    if (s->tally->missing)
        qt_line("%d are missing, and use a near case or the defaults; a run without --force goes "
                "on with them.",
                s->tally->missing);
    print_verdict(s);
    char *command = next_command(s);
    puts("\nRun next:");
    qt_line("  %s", command);
    free(command);
}

void qt_print_summary(const struct qt_options *options, const struct qt_closing *closing,
                      const struct qt_advisor *advisor, const struct qt_tally *tally,
                      const struct qt_recording *recording) {
    struct summary summary = {options, closing->db, advisor,           tally,
                              closing, recording,   qt_advise(advisor)};
    // What the model itself has shown counts for more than the races.
    const enum qt_setting measured[] = {
        [QT_GENERATION] = QT_THREADS, [QT_PROMPTING] = QT_BATCH_THREADS};
    for (int phase = 0; phase < QT_PHASE_COUNT; phase++)
        if (closing->verdict.settings[measured[phase]].value)
            summary.advice.threads[phase] = (int)closing->verdict.settings[measured[phase]].value;
    (options->json ? print_json : print_text)(&summary);
}
