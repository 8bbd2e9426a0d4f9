#include "tuner/verdict/wording.h"

#include "dispatch/plan/neighbours.h"
#include "dispatch/plan/records.h"
#include "tuner/cli/output.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void qt_verdict_revision(const struct qt_races *races, char revision[QT_ID_SIZE]) {
    const uint32_t settings[] = {races->settings.allowed, races->settings.workload,
                                 races->settings.int8};
    uint64_t hash = qt_hash_text(qt_hash_text(QT_EMPTY_HASH, qt_build_revision()), races->host.id);
    hash = qt_hash_bytes(hash, races->settings.off, sizeof races->settings.off);
    qt_hash_id(qt_hash_bytes(hash, settings, sizeof settings), revision);
}

// Races on about the machine's likeliest count decide the holds, whatever count runs.
static bool bears_on(const struct qt_race *race, const struct qt_model_verdict *verdict,
                     const struct qt_races *races) {
    return verdict->formats & qt_format_bit(&race->shape) &&
           (qt_are_near_threads(race->threads, verdict->threads) ||
            qt_are_near_threads(race->threads, races->threads));
}

static bool has_newer_plan(const struct qt_model_verdict *verdict, const struct qt_races *races) {
    for (int i = 0; i < races->count; i++)
        if (races->at[i].measured_at > verdict->measured_at &&
            bears_on(&races->at[i], verdict, races))
            return true;
    for (const struct qt_found *at = races->found.at; at < races->found.at + races->found.count;
         at++)
        if (at->measured_at > verdict->measured_at && at->threads == verdict->threads)
            return true;
    // Any veto drops the parameters. A plan that has lost is at the defaults already.
    return !verdict->lost && races->last_veto > verdict->measured_at;
}

bool qt_verdict_is_stale(const struct qt_model_verdict *verdict, const struct qt_races *races) {
    char revision[QT_ID_SIZE];
    qt_verdict_revision(races, revision);
    return strcmp(revision, verdict->revision) != 0 || has_newer_plan(verdict, races);
}

const char *qt_setting_flag(enum qt_setting setting) {
    static const char *const flags[] = {"-t", "-tb", "-ub", "-fa", "-ctk q8_0 -ctv"};
    return flags[setting];
}

struct qt_label qt_setting_value(const struct qt_model_verdict *verdict, enum qt_setting setting) {
    const int64_t value = verdict->settings[setting].value;
    if (setting == QT_QUANTIZED_CACHE)
        return (struct qt_label){"q8_0"};
    if (setting == QT_FLASH_ATTENTION)
        return value == QT_FLASH_OFF ? (struct qt_label){"off"} : (struct qt_label){"on"};
    struct qt_label text;
    snprintf(text.text, sizeof text.text, "%" PRId64, value);
    return text;
}

struct qt_label qt_verdict_flags(const struct qt_model_verdict *verdict) {
    struct qt_label flags = {""};
    for (enum qt_setting i = 0; i < QT_QUANTIZED_CACHE; i++)
        if (verdict->settings[i].value)
            snprintf(strchr(flags.text, '\0'), sizeof flags.text / QT_QUANTIZED_CACHE,
                     " %.3s %.16s", qt_setting_flag(i), qt_setting_value(verdict, i).text);
    return flags;
}

static double rate_of(const struct qt_model_speed *speed, enum qt_way way, enum qt_phase phase) {
    return 1e9 / (double)speed->nanoseconds[way][phase];
}

// Of the way that is in use, over llama.cpp alone; NaN if the machine was busy.
static double gain_of(const struct qt_model_verdict *verdict, const struct qt_model_speed *speed,
                      enum qt_phase phase) {
    return verdict->busy ? NAN
                         : rate_of(speed, verdict->lost ? QT_UNTUNED : QT_TUNED, phase) /
                               rate_of(speed, QT_STOCK, phase);
}

static double setting_gain(const struct qt_model_verdict *verdict, enum qt_setting setting) {
    return (double)verdict->settings[setting].gain / QT_GAIN_UNIT;
}

static void add_speed(json_t *facts, const struct qt_model_verdict *verdict,
                      const struct qt_model_speed *speed, enum qt_phase phase) {
    char gain[32] = "";
    if (!verdict->busy)
        snprintf(gain, sizeof gain, " (%.2fx)", gain_of(verdict, speed, phase));
    qt_add_fact(facts, phase == QT_PROMPTING ? "prompt" : "generate",
                qt_text("%" PRId64 " tokens at depth %" PRId64
                        ": stock %.1f, untuned %.1f%s, tuned %.1f%s",
                        speed->tokens[phase], speed->depth, rate_of(speed, QT_STOCK, phase),
                        rate_of(speed, QT_UNTUNED, phase), verdict->lost ? gain : "",
                        rate_of(speed, QT_TUNED, phase), verdict->lost ? "" : gain));
}

void qt_add_verdict_facts(json_t *facts, const struct qt_model_verdict *verdict,
                          const struct qt_races *races) {
    qt_add_fact(
        facts, "verdict",
        qt_text("%s: %s", verdict->model,
                qt_verdict_is_stale(verdict, races)
                    ? "stale, as qtune, ggml, a variable or the plan has changed; `qtune --model` "
                      "measures again"
                : verdict->busy   ? "none, as the machine was busy; the next tuning measures again"
                : verdict->failed ? "the tuned plan crashed or hung in llama-bench, and is not used"
                : verdict->lost   ? "the tuned plan lost to the defaults, and is not used"
                                  : "the tuned plan is used"));
    if (verdict->speeds[QT_EMPTY_CONTEXT].rounds)
        qt_add_fact(
            facts, "measured",
            qt_text("tokens per second in llama-bench -t %" PRId64 " -fa 1", verdict->threads));
    for (int context = 0; context < QT_CONTEXT_COUNT; context++)
        for (int phase = QT_PHASE_COUNT; verdict->speeds[context].rounds && phase--;)
            add_speed(facts, verdict, &verdict->speeds[context], phase);
    const struct qt_label flags = qt_verdict_flags(verdict);
    if (*flags.text)
        qt_add_fact(facts, "settings",
                    qt_text("%s (`qtune run --apply` adds them%s)", flags.text + 1,
                            verdict->on_other_threads ? " beside that -t" : ""));
    static const char *const measures[] = {
        "generation", "prompts", "prompts", "the workload at depth",
        "the workload at depth; it changes answers, and is never applied"};
    for (enum qt_setting i = 0; i < QT_SETTING_COUNT; i++)
        if (verdict->settings[i].gain)
            qt_add_fact(facts, "",
                        qt_text("%s %s gives %.2fx on %s", qt_setting_flag(i),
                                qt_setting_value(verdict, i).text, setting_gain(verdict, i),
                                measures[i]));
}

static json_t *speed_json(const struct qt_model_verdict *verdict,
                          const struct qt_model_speed *speed, enum qt_phase phase) {
    return json_pack("{s:s, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "phase",
                     phase == QT_PROMPTING ? "prompt" : "generation", "tokens",
                     (json_int_t)speed->tokens[phase], "depth", (json_int_t)speed->depth, "rounds",
                     (json_int_t)speed->rounds, "stock",
                     qt_json_number(rate_of(speed, QT_STOCK, phase)), "untuned",
                     qt_json_number(rate_of(speed, QT_UNTUNED, phase)), "tuned",
                     qt_json_number(rate_of(speed, QT_TUNED, phase)), "gain",
                     qt_json_number(gain_of(verdict, speed, phase)));
}

json_t *qt_verdict_json(const struct qt_model_verdict *verdict, const struct qt_races *races) {
    json_t *speeds = json_array(), *settings = json_array();
    for (int context = 0; context < QT_CONTEXT_COUNT; context++)
        for (int phase = QT_PHASE_COUNT; verdict->speeds[context].rounds && phase--;)
            json_array_append_new(speeds, speed_json(verdict, &verdict->speeds[context], phase));
    for (enum qt_setting i = 0; i < QT_SETTING_COUNT; i++)
        if (verdict->settings[i].value)
            json_array_append_new(settings,
                                  json_pack("{s:s++, s:o, s:b}", "flags", qt_setting_flag(i), " ",
                                            qt_setting_value(verdict, i).text, "gain",
                                            qt_json_number(setting_gain(verdict, i) ?: NAN),
                                            "applied", i != QT_QUANTIZED_CACHE));
    return json_pack("{s:o, s:I, s:b, s:b, s:b, s:b, s:o, s:o}", "model",
                     qt_json_text(verdict->model), "threads", (json_int_t)verdict->threads, "busy",
                     verdict->busy != 0, "lost", verdict->lost != 0, "failed", verdict->failed != 0,
                     "stale", qt_verdict_is_stale(verdict, races), "tokens_per_second", speeds,
                     "settings", settings);
}
