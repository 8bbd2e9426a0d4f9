// `qtune validate`: runs a model in llama-server with and without the hook, and compares.
#include "dispatch/plan/settings.h"
#include "tuner/cli/output.h"
#include "tuner/gguf/model.h"
#include "tuner/host/ollama.h"
#include "tuner/host/search.h"
#include "tuner/run/hook.h"
#include "tuner/validate/embeddings.h"
#include "tuner/validate/evidence.h"
#include "tuner/validate/markdown.h"
#include "variants/attention/variant.h"
#include "variants/matmul/variant.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_PROMPT_TOKENS = 512, CHECKED_STEPS = 3 };

struct validation {
    char *server, *preload, *model;
    int prompt_tokens, context;
    char k_type[16], v_type[16]; // as llama.cpp spells them
    struct qt_evidence evidence;
};

static int find_programs(struct validation *v, const char *ggml_folder) {
    v->server = ggml_folder ? qt_program_in(ggml_folder, "{.,bin,../bin}/llama-server")
                            : qt_program_on_path("llama-server");
    if (!v->server)
        return ggml_folder ? qt_error("%s: no llama-server is in it or in its bin", ggml_folder)
                           : qt_error("no llama-server is on PATH; add it, or give --ggml DIR");
    char *curl = qt_program_on_path("curl");
    if (!curl)
        return qt_error("no curl is on PATH; validate needs it to talk to llama-server");
    free(curl);
    char *hook = qt_find_hook();
    if (!hook)
        return qt_error("libqtune-ggml.so is missing; build or install qtune again");
    v->preload = qt_preload_value(hook);
    const int status =
        v->preload ? QT_EXIT_DONE : qt_error("cannot preload %s: %s", hook, strerror(errno));
    free(hook);
    return status;
}

static int read_model(struct validation *v) {
    struct qt_evidence *evidence = &v->evidence;
    struct qt_model model;
    struct qt_model_error error;
    if (!qt_model_read(&model, &evidence->model, 1, &error))
        return qt_error("%s", error.text);
    for (int i = 0; i < model.group_count; i++)
        evidence->formats[model.groups[i].format] = true;
    v->model = qt_need(
        strdup(qt_may_name_ollama_model(evidence->model) ? model.files[0].path : evidence->model));
    evidence->only_embeds = model.only_embeds;
    // Such a model takes each text in one batch.
    static const char *const control[] = {"--flash-attn", "off", "--no-repack", NULL};
    if (model.only_embeds)
        evidence->control_flags = control;
    const int status = model.group_count ? QT_EXIT_DONE
                                         : qt_error("%s: nothing to validate: %s", evidence->model,
                                                    qt_model_why_empty(&model));
    qt_model_free(&model);
    return status;
}

static void run_verify(struct qt_evidence *evidence, const struct qt_options *options) {
    qt_note("verifying the kernels");
    const char *arguments[6 + 2 * QT_FORMAT_COUNT] = {"/proc/self/exe", "verify", "--json",
                                                      "--cache-type", evidence->cache_type};
    for (int format = 0, count = 5; format < QT_FORMAT_COUNT; format++)
        if (options->formats[qt_operation_index(&qt_matmul_operation)][format]) {
            arguments[count++] = "--format";
            arguments[count++] = qt_formats[format].name;
        }
    evidence->verify = qt_child_json(arguments, "", &evidence->verify_error);
}

// The checked run meets every batch size of the hooked run, and so every variant. Timing comes
// last, when the weights are paged in and packed.
static bool exercise(struct validation *v, enum qt_run_id id, const struct qt_server *server) {
    struct qt_model_run *run = &v->evidence.runs[id];
    const struct qt_transcript *guide = &v->evidence.runs[QT_RUN_STOCK].transcript;
    const bool brief = id == QT_RUN_CHECKED;
    const char *build = json_string_value(json_object_get(server->properties, "build_info"));
    snprintf(v->evidence.host_build, sizeof v->evidence.host_build, "%s", build ? build : "");
    if (v->evidence.only_embeds)
        return (run->embeddings = qt_embed_prompts(server, &run->error)) &&
               (id == QT_RUN_CONTROL ||
                qt_time_embedding(server, v->prompt_tokens, &run->speed, &run->error));
    return qt_record(server, guide, brief ? CHECKED_STEPS : QT_STEPS, &run->transcript,
                     &run->error) &&
           (id == QT_RUN_CONTROL || qt_time(server, v->prompt_tokens, brief ? 1 : QT_TIMED_TOKENS,
                                            &run->speed, &run->error));
}

static bool run_model(struct validation *v, enum qt_run_id id) {
    qt_note("%s run of llama-server", qt_run_names[id]);
    const char *flags[16] = {"--cache-type-k", v->k_type, "--cache-type-v", v->v_type};
    for (int i = 0; id == QT_RUN_CONTROL && v->evidence.control_flags[i]; i++)
        flags[4 + i] = v->evidence.control_flags[i];
    const struct qt_server_setup setup = {
        .program = v->server,
        .model = v->model,
        .embeds = v->evidence.only_embeds,
        .context = v->context,
        .threads = v->evidence.threads,
        .flags = flags,
        .preload = id == QT_RUN_CHECKED || id == QT_RUN_HOOKED ? v->preload : NULL,
        .check_samples = id == QT_RUN_CHECKED ? QT_CHECK_SAMPLES : 0,
    };
    struct qt_model_run *run = &v->evidence.runs[id];
    struct qt_server server;
    run->started = true;
    if (!qt_server_start(&server, &setup, &run->error))
        return false;
    const bool healthy =
        qt_server_await(&server, setup.model, &run->error) && exercise(v, id, &server);
    run->finished = qt_server_stop(&server, healthy, &run->remains, &run->error);
    return run->finished;
}

static bool needs_control(const struct qt_evidence *evidence) {
    const struct qt_model_run *stock = &evidence->runs[QT_RUN_STOCK],
                              *hooked = &evidence->runs[QT_RUN_HOOKED];
    return evidence->only_embeds ? !qt_embedding_tier(stock->embeddings, hooked->embeddings, NULL)
                                 : !qt_tier(&stock->transcript, &hooked->transcript, NULL);
}

static int run_and_report(struct validation *v, const struct qt_options *options) {
    struct qt_model_run *runs = v->evidence.runs;
    run_verify(&v->evidence, options);
    if (run_model(v, QT_RUN_STOCK)) {
        run_model(v, QT_RUN_CHECKED);
        if (run_model(v, QT_RUN_HOOKED) && needs_control(&v->evidence))
            run_model(v, QT_RUN_CONTROL);
    }
    json_t *result = qt_judge(&v->evidence);
    const bool passed = json_is_true(json_object_get(result, "passed"));
    if (options->json)
        qt_print_json(json_incref(result));
    else
        qt_print_validation(result);
    json_decref(result);
    json_decref(v->evidence.verify);
    for (int id = 0; id < QT_RUN_COUNT; id++) {
        json_decref(runs[id].remains.stats);
        json_decref(runs[id].remains.log);
        json_decref(runs[id].embeddings);
    }
    return passed ? QT_EXIT_DONE : QT_EXIT_FAILED;
}

static void spell_for_llama_cpp(enum qt_cache_type type, char *out) {
    for (const char *name = qt_cache_formats[type].name; *name; name++)
        *out++ = (char)tolower((unsigned char)*name);
}

// False if several are named.
static bool choose_cache_type(struct validation *v, const struct qt_options *options) {
    const bool *named = options->cache_types[qt_operation_index(&qt_attention_operation)];
    int format = qt_attention_format(QT_CACHE_F16, QT_CACHE_F16), count = 0;
    for (int i = 0; i < QT_ATTENTION_FORMAT_COUNT; i++)
        if (named[i] && !count++)
            format = i;
    spell_for_llama_cpp(qt_attention_k_type(format), v->k_type);
    spell_for_llama_cpp(qt_attention_v_type(format), v->v_type);
    v->evidence.cache_type = qt_attention_operation.format_name(format);
    // llama.cpp cannot keep a quantized V without flash attention.
    static const char *const control[] = {"--flash-attn",  "off", "--no-repack",
                                          "--ubatch-size", "8",   NULL};
    v->evidence.control_flags =
        qt_is_quantized(qt_attention_v_type(format)) ? control + 2 : control;
    return count <= 1;
}

static int validate(const struct qt_options *options) {
    if (options->model_count != 1)
        return qt_usage_error("validate takes one --model FILE");
    if (options->threads.count > 1 || options->batches.count > 1 || options->contexts.count > 1)
        return qt_usage_error(
            "validate takes one number each for --threads, --batch and --context");
    struct qt_settings settings;
    struct qt_error error;
    if (!qt_settings_read(&settings, &error))
        return qt_error("%s", error.text);
    if (options->db)
        setenv("QTUNE_DB", options->db, 1);

    struct validation *v = qt_need(calloc(1, sizeof *v));
    // The timed prompt is cut to what the context holds, and so by default fills one that is named.
    v->prompt_tokens = options->batches.at[0] ?: options->contexts.at[0] ?: DEFAULT_PROMPT_TOKENS;
    v->context = options->contexts.count ? QT_MAX(options->contexts.at[0], qt_context_for(0))
                                         : qt_context_for(v->prompt_tokens);
    v->evidence.model = options->models[0];
    v->evidence.threads = options->threads.at[0];
    int status = choose_cache_type(v, options) ? read_model(v)
                                               : qt_usage_error("validate takes one --cache-type");
    if (status == QT_EXIT_DONE)
        status = find_programs(v, options->ggml[0]);
    if (status == QT_EXIT_DONE)
        status = qt_this_machine(&v->evidence.machine, &error) ? run_and_report(v, options)
                                                               : qt_error("%s", error.text);
    free(v->server);
    free(v->preload);
    free(v->model);
    free(v);
    return status;
}

const struct qt_command qt_validate_command = {
    .name = "validate",
    .usage = "--model FILE",
    .summary = "Checks that llama.cpp gives a model's answers with qtune as without.",
    .details = "Prints a Markdown report, and exits with 0 only on a pass. Runs llama-server and\n"
               "curl. --batch is the length of the timed prompt; --format narrows the verify step.",
    .flags = QT_FLAG_MODEL | QT_FLAG_FORMAT | QT_FLAG_CONTEXT | QT_FLAG_CACHE_TYPE | QT_FLAG_BATCH |
             QT_FLAG_THREADS,
    .run = validate,
};
