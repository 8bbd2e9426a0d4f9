#include "tuner/validate/embeddings.h"

#include "tuner/measure/clock.h"

#include <math.h>

// JSON has no NaN: a broken output comes as null.
static bool is_vector(const json_t *vector) {
    for (size_t i = 0; i < json_array_size(vector); i++)
        if (!json_is_number(json_array_get(vector, i)))
            return false;
    return json_array_size(vector);
}

// Releases the tokens, which are NULL after a failure.
static json_t *embed(const struct qt_server *server, json_t *tokens, struct qt_error *error) {
    json_t *answer =
        tokens ? qt_server_ask(server, "/v1/embeddings", json_pack("{so}", "input", tokens), error)
               : NULL;
    if (!answer)
        return NULL;
    json_t *vector =
        json_object_get(json_array_get(json_object_get(answer, "data"), 0), "embedding");
    vector = is_vector(vector) ? json_incref(vector) : NULL;
    if (!vector)
        qt_fail(error, "the model's embedding is not a list of numbers");
    json_decref(answer);
    return vector;
}

json_t *qt_embed_prompts(const struct qt_server *server, struct qt_error *error) {
    json_t *vectors = json_array();
    for (int prompt = 0; prompt < QT_PROMPTS; prompt++)
        if (json_array_append_new(vectors, embed(server, qt_prompt_tokens(prompt, error), error))) {
            json_decref(vectors);
            return NULL;
        }
    return vectors;
}

// The server reports no times for embeddings, so this is the time of the whole request.
bool qt_time_embedding(const struct qt_server *server, int prompt_tokens, struct qt_speed *speed,
                       struct qt_error *error) {
    json_t *tokens = qt_long_prompt(server, prompt_tokens, error);
    speed->prompt_tokens = (int)json_array_size(tokens);
    const double start = qt_now();
    json_t *vector = embed(server, tokens, error);
    speed->prompt = speed->prompt_tokens / (qt_now() - start);
    speed->generation = NAN;
    json_decref(vector);
    return vector;
}

static double distance(const json_t *stock, const json_t *other) {
    double error = 0, length = 0;
    for (size_t i = 0; i < json_array_size(stock); i++) {
        const double value = json_number_value(json_array_get(stock, i));
        error += pow(json_number_value(json_array_get(other, i)) - value, 2);
        length += value * value;
    }
    // A vector of zeros proves nothing.
    return length > 0 ? sqrt(error / length) : INFINITY;
}

double qt_embedding_drift(const json_t *stock, const json_t *other) {
    double drift = 0;
    for (size_t i = 0; i < QT_PROMPTS; i++)
        drift = fmax(drift, distance(json_array_get(stock, i), json_array_get(other, i)));
    return drift;
}

int qt_embedding_tier(const json_t *stock, const json_t *hooked, const json_t *control) {
    const double drift = qt_embedding_drift(stock, hooked);
    if (drift <= QT_NEAR_VECTOR)
        return drift == 0 ? 1 : 2;
    return control && isfinite(drift) &&
                   drift <= QT_DRIFT_FACTOR * qt_embedding_drift(stock, control)
               ? 3
               : 0;
}
