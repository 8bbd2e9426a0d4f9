#include "tuner/validate/evidence.h"

#include "dispatch/plan/records.h"
#include "tuner/cli/output.h"
#include "tuner/validate/embeddings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const qt_run_names[QT_RUN_COUNT] = {"stock", "checked", "hooked", "control"};

// Frees the text.
static void add_failure(json_t *failures, char *text) {
    json_array_append_new(failures, qt_json_text(text));
    free(text);
}

static long long count_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static json_t *judge_verify(const struct qt_evidence *evidence, json_t *failures) {
    if (!evidence->verify) {
        add_failure(failures, qt_text("verify: %s", evidence->verify_error.text));
        return json_null();
    }
    json_t *wrong = json_array(), *result;
    size_t i;
    json_array_foreach(json_object_get(evidence->verify, "results"), i, result) {
        if (!json_is_null(json_object_get(result, "failure")))
            json_array_append(wrong, result);
    }
    const long long checked = count_of(evidence->verify, "checked");
    if (json_array_size(wrong) || !checked)
        add_failure(failures, qt_text("verify: %zu of %lld pairs of variant and format are wrong",
                                      json_array_size(wrong), checked));
    return json_pack("{s:I, s:o}", "checked", (json_int_t)checked, "wrong", wrong);
}

// Why a run does not show what it was meant to, or NULL.
static const char *flaw_of(const struct qt_model_run *run, bool with_hook) {
    const json_t *stats = run->remains.stats;
    if (!run->finished)
        return run->error.text;
    if (!with_hook)
        return stats ? "the hook was in it; take it out of LD_PRELOAD, and do not use qtune run"
                     : NULL;
    if (!stats)
        return "the hook did not load or did not engage; llama-server must link a shared ggml "
               "that qtune knows, and `qtune run` says what is wrong with it";
    if (!count_of(stats, "taken"))
        return "the hook left every product to llama.cpp; QTUNE_VARIANT=standard makes it take "
               "them";
    return NULL;
}

static json_t *judge_runs(const struct qt_evidence *evidence, json_t *failures) {
    json_t *runs = json_object();
    for (int id = 0; id < QT_RUN_COUNT; id++) {
        const struct qt_model_run *run = &evidence->runs[id];
        if (!run->started)
            continue;
        const char *flaw = flaw_of(run, id == QT_RUN_CHECKED || id == QT_RUN_HOOKED);
        if (flaw)
            add_failure(failures, qt_text("%s run: %s", qt_run_names[id], flaw));
        json_object_set_new(runs, qt_run_names[id],
                            json_pack("{s:b, s:O?, s:O?}", "finished", run->finished, "stats",
                                      run->remains.stats, "log", run->remains.log));
    }
    return runs;
}

static void judge_check(const struct qt_model_run *run, json_t *failures) {
    const char *name;
    json_t *counts;
    json_object_foreach(json_object_get(run->remains.stats, "operations"), name, counts) {
        const json_t *check = json_object_get(counts, "check");
        const long long taken = count_of(counts, "taken");
        const char *first = json_string_value(json_object_get(check, "first_failure"));
        if (count_of(check, "failures"))
            add_failure(failures, qt_text("%lld of %lld sampled outputs are wrong, first: %s",
                                          count_of(check, "failures"), count_of(check, "outputs"),
                                          first ? first : "?"));
        if (count_of(check, "nodes") != taken)
            add_failure(failures, qt_text("only %lld of %lld %s nodes were checked",
                                          count_of(check, "nodes"), taken, name));
    }
}

static json_t *divergences(const struct qt_transcript *stock, const struct qt_transcript *hooked) {
    json_t *list = json_array();
    for (int prompt = 0; prompt < QT_PROMPTS; prompt++) {
        const struct qt_divergence first = qt_first_divergence(stock, hooked, prompt);
        json_array_append_new(list, first.step == QT_STEPS
                                        ? json_null()
                                        : json_pack("{s:i, s:i, s:i, s:o, s:o}", "step",
                                                    first.step + 1, "stock_token",
                                                    first.stock_token, "hooked_token", first.token,
                                                    "stock_lead", qt_json_number(first.stock_lead),
                                                    "hooked_lead", qt_json_number(first.lead)));
    }
    return list;
}

static json_t *judge_tokens(const struct qt_model_run *runs, json_t *failures) {
    const struct qt_transcript *stock = &runs[QT_RUN_STOCK].transcript,
                               *hooked = &runs[QT_RUN_HOOKED].transcript,
                               *control = runs[QT_RUN_CONTROL].finished
                                              ? &runs[QT_RUN_CONTROL].transcript
                                              : NULL;
    const int tier = qt_tier(stock, hooked, control);
    const double drift = qt_drift(stock, hooked),
                 control_drift = control ? qt_drift(stock, control) : NAN;
    if (!tier && control_drift > 0)
        add_failure(failures, qt_text("the tokens differ: a drift of %.3g is more than %g times "
                                      "the control's %.3g",
                                      drift, QT_DRIFT_FACTOR, control_drift));
    else if (!tier)
        add_failure(failures, qt_text("the tokens differ, and no control shows any drift"));
    return json_pack("{s:o, s:i, s:o, s:o, s:o}", "tier", tier ? json_integer(tier) : json_null(),
                     "steps", QT_STEPS, "divergences", divergences(stock, hooked), "drift",
                     qt_json_number(drift), "control_drift", qt_json_number(control_drift));
}

static json_t *judge_embeddings(const struct qt_model_run *runs, json_t *failures) {
    const json_t *stock = runs[QT_RUN_STOCK].embeddings, *hooked = runs[QT_RUN_HOOKED].embeddings,
                 *control = runs[QT_RUN_CONTROL].embeddings;
    const int tier = qt_embedding_tier(stock, hooked, control);
    const double drift = qt_embedding_drift(stock, hooked);
    if (!tier)
        add_failure(failures, qt_text("the embeddings differ by %.3g of their length", drift));
    return json_pack("{s:o, s:o, s:o}", "tier", tier ? json_integer(tier) : json_null(), "drift",
                     qt_json_number(drift), "control_drift",
                     qt_json_number(control ? qt_embedding_drift(stock, control) : NAN));
}

static json_t *speed_of(const struct qt_model_run *run) {
    return json_pack("{s:o, s:o}", "prompt", qt_json_number(run->speed.prompt), "generation",
                     qt_json_number(run->speed.generation));
}

static json_t *speeds(const struct qt_model_run *runs) {
    return json_pack("{s:i, s:i, s:o, s:o}", "prompt_tokens",
                     runs[QT_RUN_STOCK].speed.prompt_tokens, "generated_tokens",
                     runs[QT_RUN_STOCK].embeddings ? 0 : QT_TIMED_TOKENS, "stock",
                     speed_of(&runs[QT_RUN_STOCK]), "hooked", speed_of(&runs[QT_RUN_HOOKED]));
}

static json_t *setting(const struct qt_evidence *evidence) {
    json_t *formats = json_array(), *variables = json_array();
    for (int format = 0; format < QT_FORMAT_COUNT; format++)
        if (evidence->formats[format])
            json_array_append_new(formats, json_string(qt_formats[format].name));
    static const char *const steering[] = {"QTUNE_VARIANT", "QTUNE_ISA", "QTUNE_WORKLOAD",
                                           "QTUNE_PACK_MB", "QTUNE_OFF"};
    for (size_t i = 0; i < sizeof steering / sizeof *steering; i++) {
        const char *value = getenv(steering[i]);
        if (!value || !*value)
            continue;
        char *assignment = qt_text("%s=%s", steering[i], value);
        json_array_append_new(variables, qt_json_text(assignment));
        free(assignment);
    }
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "version", QT_VERSION, "revision",
                     qt_build_revision(), "machine", qt_json_text(evidence->machine.identity),
                     "llama_cpp", qt_json_text(*evidence->host_build ? evidence->host_build : NULL),
                     "model", qt_json_text(basename(evidence->model)), "formats", formats,
                     "threads", evidence->threads ? json_integer(evidence->threads) : json_null(),
                     "variables", variables);
}

json_t *qt_judge(const struct qt_evidence *evidence) {
    const struct qt_model_run *runs = evidence->runs;
    json_t *result = qt_need(setting(evidence)), *failures = qt_need(json_array());
    json_t *control = json_array();
    for (const char *const *flag = evidence->control_flags; *flag; flag++)
        json_array_append_new(control, json_string(*flag));
    json_object_set_new(result, "control_flags", control);
    json_object_set_new(result, "cache_type", json_string(evidence->cache_type));
    json_object_set_new(result, "verify", judge_verify(evidence, failures));
    json_object_set_new(result, "runs", judge_runs(evidence, failures));
    judge_check(&runs[QT_RUN_CHECKED], failures);
    // A tier means nothing unless just one of the two runs had the hook at work.
    const bool compared =
        !flaw_of(&runs[QT_RUN_STOCK], false) && !flaw_of(&runs[QT_RUN_HOOKED], true);
    const bool embeds = evidence->only_embeds;
    json_object_set_new(result, "tokens",
                        compared && !embeds ? judge_tokens(runs, failures) : json_null());
    json_object_set_new(result, "embeddings",
                        compared && embeds ? judge_embeddings(runs, failures) : json_null());
    json_object_set_new(result, "speed", compared ? speeds(runs) : json_null());
    json_object_set_new(result, "passed", json_boolean(compared && !json_array_size(failures)));
    json_object_set_new(result, "failures", failures);
    return result;
}
