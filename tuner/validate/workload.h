// What validation asks of a running server.
#pragma once

#include "tuner/validate/agreement.h"
#include "tuner/validate/server.h"

enum { QT_TIMED_TOKENS = 32 };

struct qt_speed {
    int prompt_tokens;
    double prompt, generation; // tokens per second
};

// The tokens of one of the QT_PROMPTS texts, or of a text repeated to a length that the context
// holds. NULL on failure.
json_t *qt_prompt_tokens(int prompt, struct qt_error *error);
json_t *qt_long_prompt(const struct qt_server *server, int prompt_tokens, struct qt_error *error);

// Records the first `steps` steps of each prompt. `guide` gives the tokens to go on with, and may
// be `transcript` itself.
bool qt_record(const struct qt_server *server, const struct qt_transcript *guide, int steps,
               struct qt_transcript *transcript, struct qt_error *error);

// Times a prompt of `prompt_tokens`, or fewer if the model's context is too short, and then the
// generation of `tokens` more.
bool qt_time(const struct qt_server *server, int prompt_tokens, int tokens, struct qt_speed *speed,
             struct qt_error *error);

// The context length that qt_record and qt_time need.
int qt_context_for(int prompt_tokens);
