// `qtune pack`: writes, lists and removes pack files.
#include "tuner/cli/output.h"
#include "tuner/gguf/sizes.h"
#include "tuner/measure/harness.h"
#include "tuner/pack/cache.h"
#include "tuner/pack/writer.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { OUTPUT, LIST, REMOVE, ALL };

// The caller frees it. A file that does not exist keeps the path that it was given by.
static char *absolute(const char *path) {
    char *real = realpath(path, NULL);
    return real ? real : qt_text("%s", path);
}

// NULL after an error.
static char *destination(const char *output, const char *model) {
    struct stat status;
    const bool exists = output && !stat(output, &status);
    if (!output || (exists && S_ISDIR(status.st_mode)))
        return qt_pack_path(output, model, model);
    if (!exists || qt_is_pack_file(output))
        return absolute(output);
    qt_error("%s exists and is no pack file", output);
    return NULL;
}

static void report(const struct qt_options *options, const char *model, const char *path,
                   const struct qt_written_packs *written) {
    if (options->json)
        qt_print_json(json_pack("{s:o, s:o, s:I, s:I}", "model", qt_json_text(model), "path",
                                qt_json_text(written->weights ? path : NULL), "weights",
                                (json_int_t)written->weights, "bytes", (json_int_t)written->bytes));
    else if (written->weights)
        qt_line("%s: the packs of %zu weights, %.1f MiB.", path, written->weights,
                (double)written->bytes / (1 << 20));
    if (!written->weights)
        qt_note("nothing to write: no weight of %s is packed on this machine; see `qtune show`",
                model);
}

static int write_packs(const struct qt_options *options, const struct qt_gguf_shards *shards) {
    struct qt_harness *harness = qt_harness_open(options);
    if (!harness)
        return QT_EXIT_FAILED;
    struct qt_planner *planner = qt_harness_planner(harness, true);
    const struct qt_races_status *status = qt_planner_status(planner);
    if (status->fault)
        qt_note("%s", status->message.text);
    char *model = absolute(shards->headers[0].path);
    char *path = destination(options->own[OUTPUT], model);
    struct qt_written_packs written;
    const bool ok = path && qt_write_pack_file(path, model, shards, planner,
                                               harness->machine.thread_counts[0].threads, &written);
    if (ok && written.weights)
        qt_link_from_cache(model, path);
    if (ok)
        report(options, model, path, &written);
    free(path);
    free(model);
    qt_planner_free(planner);
    qt_harness_close(harness);
    return ok ? QT_EXIT_DONE : QT_EXIT_FAILED;
}

// A model's packs can be removed after the model itself.
static int with_model(const struct qt_options *options) {
    struct qt_gguf_shards shards;
    struct qt_model_error error;
    const bool read = qt_gguf_read_shards(&shards, options->models[0], &error);
    int status;
    if (options->own[REMOVE]) {
        char *model = absolute(read ? shards.headers[0].path : options->models[0]);
        status = qt_remove_pack_files(options, model, false);
        free(model);
    } else if (read && qt_gguf_settle_sizes(&shards, &error)) {
        status = write_packs(options, &shards);
    } else {
        status = qt_error("%s", error.text);
    }
    qt_gguf_free_shards(&shards);
    return status;
}

static int pack(const struct qt_options *options) {
    const char *const *own = options->own;
    if (options->model_count > 1)
        return qt_usage_error("pack takes one --model");
    if (own[OUTPUT] && (!*own[OUTPUT] || !options->model_count || own[REMOVE]))
        return qt_usage_error("--output names the file that `qtune pack --model FILE` writes");
    if (own[LIST] && (own[REMOVE] || options->model_count))
        return qt_usage_error("--list goes with neither --model nor --remove");
    if (!own[REMOVE] && (own[ALL] || options->operand_count))
        return qt_usage_error("--all and file names go with --remove; a model follows --model");
    if (own[REMOVE] && !!own[ALL] + options->model_count + !!options->operand_count != 1)
        return qt_usage_error("--remove takes pack files, or --model, or --all");
    if (options->model_count)
        return with_model(options);
    return own[REMOVE] ? qt_remove_pack_files(options, NULL, own[ALL])
                       : qt_list_pack_files(options);
}

const struct qt_command qt_pack_command = {
    .name = "pack",
    .usage = "--model FILE | --list | --remove [FILE...]",
    .summary = "keep a model's packs in a file that processes share",
    .details = "The file is about as large as the model. The hook finds it in the cache or beside\n"
               "the database, and maps it instead of packing at every start.",
    .flags = QT_FLAG_MODEL,
    .own =
        {
            [OUTPUT] = {"output", "FILE", "write it here, and link to it from the cache"},
            [LIST] = {"list", NULL, "list the pack files that the hook can find"},
            [REMOVE] = {"remove", NULL, "remove the named pack files, or those of --model"},
            [ALL] = {"all", NULL, "with --remove, every pack file in the cache"},
        },
    .max_operands = QT_ANY_OPERANDS,
    .run = pack,
};
