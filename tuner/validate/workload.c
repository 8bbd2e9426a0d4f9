#include "tuner/validate/workload.h"

#include "kernels/compiler.h"
#include "tuner/cli/output.h"

enum { LEAST_CONTEXT = 512, SPARE_CONTEXT = 8 };

// The prompts have three lengths, so that kernels for few columns and for many are all used.
static const char *const prompts[QT_PROMPTS] = {
    "The oldest bridge in",
    "def count_words(lines):\n    total = 0\n    for",
    "The ferry left the island twice a day, and in winter only when the wind allowed. The pilot "
    "had made the crossing for thirty years. On the morning of the storm, she looked at the sky "
    "and",
};

int qt_context_for(int prompt_tokens) {
    return QT_MAX(prompt_tokens + QT_TIMED_TOKENS + SPARE_CONTEXT, LEAST_CONTEXT);
}

json_t *qt_prompt_tokens(int prompt, struct qt_error *error) {
    json_t *answer = qt_server_tokenize(
        json_pack("{s:s, s:b}", "content", prompts[prompt], "add_special", true), error);
    json_t *tokens = json_object_get(answer, "tokens");
    if (json_array_size(tokens)) {
        json_incref(tokens);
    } else {
        tokens = NULL;
        if (answer)
            qt_fail(error, "llama-server made no tokens of a prompt");
    }
    json_decref(answer);
    return tokens;
}

static json_int_t last_of(const json_t *tokens) {
    return json_integer_value(json_array_get(tokens, json_array_size(tokens) - 1));
}

// A logit bias makes the server sample `plain`, a token of ordinary text. It would otherwise stop
// at an end-of-text token, and list no probabilities for a token that is half a UTF-8 character.
// The bias does not change the probabilities that it lists.
static json_t *completion(json_t *tokens, int count, json_int_t plain, bool continues) {
    return json_pack("{s:O, s:i, s:i, s:[[I, f]], s:b, s:[s, s, s]}", "prompt", tokens, "n_predict",
                     count, "temperature", 0, "logit_bias", plain, 1e9, "cache_prompt", continues,
                     "response_fields", "model", "completion_probabilities", "timings");
}

// JSON has no NaN: a broken logit comes as null.
static bool read_step(json_t *answer, struct qt_step *step, struct qt_error *error) {
    json_t *list = json_object_get(
        json_array_get(json_object_get(answer, "completion_probabilities"), 0), "top_logprobs");
    step->count = (int)QT_MIN(json_array_size(list), (size_t)QT_CANDIDATES);
    for (int i = 0; i < step->count; i++)
        if (json_unpack(json_array_get(list, (size_t)i), "{s:i, s:F}", "id", &step->tokens[i],
                        "logprob", &step->logprobs[i]))
            return qt_fail(error, "the model's log-probabilities are not numbers");
    // The server writes the log of 0 as the lowest float.
    while (step->count > 1 && step->logprobs[step->count - 1] < -1e30)
        step->count--;
    return step->count || qt_fail(error, "llama-server listed no probabilities");
}

bool qt_record(const struct qt_server *server, const struct qt_transcript *guide, int steps,
               struct qt_transcript *transcript, struct qt_error *error) {
    bool ok = true;
    for (int prompt = 0; ok && prompt < QT_PROMPTS; prompt++) {
        json_t *tokens = qt_prompt_tokens(prompt, error);
        if (!tokens)
            return false;
        const json_int_t plain = last_of(tokens);
        for (int i = 0; ok && i < steps; i++) {
            json_t *body = completion(tokens, 1, plain, i > 0);
            json_object_set_new(body, "n_probs", json_integer(QT_CANDIDATES));
            json_t *answer = qt_server_ask(server, "/completion", body, error);
            ok = answer && read_step(answer, &transcript->steps[prompt][i], error);
            json_decref(answer);
            json_array_append_new(tokens, json_integer(guide->steps[prompt][i].tokens[0]));
        }
        json_decref(tokens);
    }
    return ok;
}

json_t *qt_long_prompt(const struct qt_server *server, int prompt_tokens, struct qt_error *error) {
    int context = 0;
    json_unpack(server->properties, "{s:{s:i}}", "default_generation_settings", "n_ctx", &context);
    if (context)
        prompt_tokens = QT_MIN(prompt_tokens, context - QT_TIMED_TOKENS - SPARE_CONTEXT);
    json_t *text = qt_prompt_tokens(QT_PROMPTS - 1, error);
    if (!text)
        return NULL;
    json_t *prompt = json_array();
    for (int i = 0; i < prompt_tokens; i++)
        json_array_append(prompt, json_array_get(text, (size_t)i % json_array_size(text)));
    json_decref(text);
    return prompt;
}

bool qt_time(const struct qt_server *server, int prompt_tokens, int tokens, struct qt_speed *speed,
             struct qt_error *error) {
    json_t *prompt = qt_long_prompt(server, prompt_tokens, error);
    if (!prompt)
        return false;
    json_t *answer = qt_server_ask(server, "/completion",
                                   completion(prompt, tokens, last_of(prompt), false), error);
    json_decref(prompt);
    if (!answer)
        return false;

    int generated;
    double prompt_ms, generation_ms;
    const bool timed = !json_unpack(answer, "{s:{s:i, s:F, s:i, s:F}}", "timings", "prompt_n",
                                    &speed->prompt_tokens, "prompt_ms", &prompt_ms, "predicted_n",
                                    &generated, "predicted_ms", &generation_ms);
    json_decref(answer);
    if (!timed)
        return qt_fail(error, "llama-server gave no timings");
    speed->prompt = 1e3 * speed->prompt_tokens / prompt_ms;
    speed->generation = 1e3 * (generated - 1) / generation_ms; // the prompt yields the first
    return true;
}
