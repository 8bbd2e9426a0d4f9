// A llama-server of our own, on a socket in a private folder. One runs at a time.
#pragma once

#include "tuner/validate/child.h"

struct qt_server_setup {
    const char *program, *model;
    int context, threads;     // 0 threads: llama.cpp's choice
    const char *const *flags; // more of llama-server's, ending with NULL
    const char *preload;      // LD_PRELOAD; NULL leaves it as it is
    bool embeds;              // it serves embeddings, and no completions
    int check_samples;        // QTUNE_CHECK
};

struct qt_server {
    struct qt_child child;
    char alias[32];     // random: an answer that bears it comes from this child
    json_t *properties; // as the server describes itself
};

// What a server leaves behind. The receiver releases both.
struct qt_server_remains {
    json_t *stats; // the hook's QTUNE_STATS; NULL if no hook wrote them
    json_t *log;   // the hook's lines, or the last lines of all if the server failed
};

// Starts the process. On success, call qt_server_stop whatever happens next.
bool qt_server_start(struct qt_server *server, const struct qt_server_setup *setup,
                     struct qt_error *error);

// Waits for the model to load, and makes sure that this child answers, with that file.
bool qt_server_await(struct qt_server *server, const char *model, struct qt_error *error);

// Both release `body`, and return NULL on failure.
json_t *qt_server_tokenize(json_t *body, struct qt_error *error);
json_t *qt_server_ask(const struct qt_server *server, const char *path, json_t *body,
                      struct qt_error *error);

// `healthy` says whether all went well so far, and the result says whether it still does. If the
// server has died, that replaces the error of the request that failed because of it.
bool qt_server_stop(struct qt_server *server, bool healthy, struct qt_server_remains *remains,
                    struct qt_error *error);
