#include "tuner/validate/server.h"

#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "tuner/validate/folder.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

// The limits turn a hang into a report. They leave time for a huge model on a slow disk.
enum { LOAD_SECONDS = 3600, EXIT_SECONDS = 600, LOG_LINES = 15, MAX_ARGUMENTS = 48 };
#define REQUEST_SECONDS "3600"
#define POLL_SECONDS 0.2

static bool launch(struct qt_server *server, const struct qt_server_setup *setup,
                   struct qt_error *error) {
    char context[16], threads[16];
    snprintf(context, sizeof context, "%d", setup->context);
    snprintf(threads, sizeof threads, "%d", setup->threads ? setup->threads : -1);
    // clang-format off
    const char *arguments[MAX_ARGUMENTS] = {
        setup->program, "--model", setup->model, "--host", qt_folder_socket(),
        "--alias", server->alias, "--ctx-size", context, "--parallel", "1", "--device", "none",
        "--no-warmup", setup->threads ? "--threads" : NULL, setup->threads ? threads : NULL};
    // clang-format on
    size_t count = 0;
    while (arguments[count])
        count++;
    const char *const embedding[] = {"--embeddings", "--pooling",    "mean", "--ubatch-size",
                                     context,        "--batch-size", context};
    for (size_t i = 0; setup->embeds && i < sizeof embedding / sizeof *embedding; i++)
        arguments[count++] = embedding[i];
    for (const char *const *flag = setup->flags; flag && *flag && count < MAX_ARGUMENTS - 1; flag++)
        arguments[count++] = *flag;

    // The run without the hook gets QTUNE_STATS too. If a hook is loaded there by mistake, the file
    // that it writes shows that.
    char *stats = qt_text("QTUNE_STATS=%s", qt_folder_stats());
    char *check = qt_text("QTUNE_CHECK=%d", setup->check_samples);
    char *preload = setup->preload ? qt_text("LD_PRELOAD=%s", setup->preload) : NULL;
    // The user's settings for llama-server could name another model, a draft model or a key.
    const char *const environment[] = {
        "LLAMA_ARG_", "LLAMA_API_KEY", "LLAMA_ARG_CACHE_RAM=0", stats, check, preload, NULL};
    const bool started = qt_child_start(&server->child, arguments, environment, "", error);
    free(stats);
    free(check);
    free(preload);
    return started;
}

bool qt_server_start(struct qt_server *server, const struct qt_server_setup *setup,
                     struct qt_error *error) {
    *server = (struct qt_server){0};
    uint64_t nonce;
    if (getrandom(&nonce, sizeof nonce, 0) != sizeof nonce)
        return qt_fail(error, "the system gives no random numbers");
    snprintf(server->alias, sizeof server->alias, "qtune-%016" PRIx64, nonce);
    if (!qt_folder_make(error))
        return false;
    if (launch(server, setup, error))
        return true;
    qt_folder_remove();
    return false;
}

// A GET if there is no body.
static json_t *request(const char *path, json_t *body, struct qt_error *error) {
    char *url = qt_text("http://localhost%s", path);
    char *text = body ? qt_need(json_dumps(body, JSON_COMPACT)) : NULL;
    // clang-format off
    const char *const arguments[] = {
        "curl", "--disable", "--silent", "--show-error", "--noproxy", "*",
        "--max-time", REQUEST_SECONDS, "--unix-socket", qt_folder_socket(), url,
        body ? "--data-binary" : NULL, "@-", "--header", "Content-Type: application/json", NULL};
    // clang-format on
    json_t *answer = qt_child_json(arguments, text ? text : "", error);
    const char *refusal;
    if (answer && !json_unpack(answer, "{s:{s:s}}", "error", "message", &refusal)) {
        qt_fail(error, "llama-server refused %s: %s", path, refusal);
        json_decref(answer);
        answer = NULL;
    }
    json_decref(body);
    free(text);
    free(url);
    return answer;
}

static bool has_text(const json_t *object, const char *key, const char *expected) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && !strcmp(text, expected);
}

// Whether the server reports this model's path. Its JSON cannot carry a path that is not UTF-8; for
// such a path, only the random alias shows that the server is ours.
static bool serves(const json_t *properties, const char *model) {
    json_t *as_json = json_string(model);
    const bool matches = !as_json || has_text(properties, "model_path", model);
    json_decref(as_json);
    return matches;
}

bool qt_server_await(struct qt_server *server, const char *model, struct qt_error *error) {
    const double deadline = qt_now() + LOAD_SECONDS;
    qt_fail(error, "llama-server opened no socket");
    while (!server->properties) {
        if (qt_child_wait(&server->child, POLL_SECONDS) || qt_now() > deadline)
            return false;
        if (access(qt_folder_socket(), F_OK) == 0)
            server->properties = request("/props", NULL, error);
    }
    return serves(server->properties, model) ||
           qt_fail(error, "llama-server loaded another file than the model");
}

json_t *qt_server_tokenize(json_t *body, struct qt_error *error) {
    return request("/tokenize", qt_need(body), error);
}

json_t *qt_server_ask(const struct qt_server *server, const char *path, json_t *body,
                      struct qt_error *error) {
    json_t *answer = request(path, qt_need(body), error);
    if (!answer || has_text(answer, "model", server->alias))
        return answer;
    json_decref(answer);
    qt_fail(error, "the answer did not come from the llama-server that was started");
    return NULL;
}

static json_t *log_lines(const struct qt_child *child, const char *prefix) {
    json_t *lines = qt_need(json_array());
    char *log = qt_child_errors(child);
    for (char *rest = log; rest;) {
        const char *line = strsep(&rest, "\n");
        if (*line && !strncmp(line, prefix, strlen(prefix)))
            json_array_append_new(lines, qt_json_text(line));
        if (json_array_size(lines) > LOG_LINES)
            json_array_remove(lines, 0);
    }
    free(log);
    return lines;
}

// The hook writes its counts at exit, so only a clean exit proves anything.
static bool shut_down(struct qt_child *child, bool healthy, struct qt_error *error) {
    // A dying server closes its socket a moment before it can be waited for.
    const bool died = qt_child_wait(child, healthy ? 0 : 1);
    if (!died && !healthy)
        return false;
    if (!died) {
        kill(child->pid, SIGTERM);
        if (!qt_child_wait(child, EXIT_SECONDS))
            return qt_fail(error, "llama-server did not stop when told to");
        if (child->status == 0)
            return true;
    }
    char *fate = qt_child_fate(child);
    qt_fail(error, "llama-server %s", fate);
    free(fate);
    return false;
}

bool qt_server_stop(struct qt_server *server, bool healthy, struct qt_server_remains *remains,
                    struct qt_error *error) {
    healthy = shut_down(&server->child, healthy, error);
    remains->stats = json_load_file(qt_folder_stats(), 0, NULL);
    remains->log = log_lines(&server->child, healthy ? "qtune: " : "");
    if (healthy && !remains->stats && access(qt_folder_stats(), F_OK) == 0)
        healthy = qt_fail(error, "the hook's counts in %s are cut short", qt_folder_stats());
    qt_child_free(&server->child);
    json_decref(server->properties);
    qt_folder_remove();
    return healthy;
}
