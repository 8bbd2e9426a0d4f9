#include "tuner/run/apply.h"

#include "dispatch/plan/planner.h"
#include "tuner/cli/output.h"
#include "tuner/verdict/wording.h"

#include <stdlib.h>
#include <string.h>

// Those that take the flags. Another may refuse them, or take them for its prompt.
static const char *const programs[] = {"llama-server",
                                       "llama-cli",
                                       "llama-completion",
                                       "llama-mtmd-cli",
                                       "llama-bench",
                                       "llama-batched-bench",
                                       "llama-batched",
                                       "llama-parallel",
                                       "llama-perplexity",
                                       "llama-imatrix",
                                       "llama-embedding",
                                       "llama-speculative",
                                       "llama-speculative-simple",
                                       "llama-lookup"};

// A setting is left alone if the user gives it, or something that it could break or override: a
// quantized V needs flash attention, and an embedding or an image must fit one micro-batch.
static const char *const users_own[QT_QUANTIZED_CACHE] = {
    [QT_THREADS] = " -t --threads LLAMA_ARG_THREADS -C --cpu-mask -Cr --cpu-range ",
    [QT_BATCH_THREADS] = " -tb --threads-batch -t --threads LLAMA_ARG_THREADS -C --cpu-mask -Cr "
                         "--cpu-range -Cb --cpu-mask-batch -Crb --cpu-range-batch ",
    [QT_MICRO_BATCH] =
        " -ub --ubatch-size LLAMA_ARG_UBATCH --embedding --embeddings LLAMA_ARG_EMBEDDINGS "
        "--rerank --reranking LLAMA_ARG_RERANKING -mm --mmproj LLAMA_ARG_MMPROJ ",
    [QT_FLASH_ATTENTION] =
        " -fa --flash-attn LLAMA_ARG_FLASH_ATTN -ctv --cache-type-v LLAMA_ARG_CACHE_TYPE_V ",
};

// What follows the last of these flags, or else the value of such a variable; NULL if none is
// given.
static const char *given(char **command, const char *names) {
    const char *of_flag = NULL, *of_variable = NULL;
    char name[64];
    for (int length; sscanf(names, "%63s%n", name, &length) == 1; names += length) {
        if (*name != '-' && getenv(name))
            of_variable = getenv(name);
        for (char **at = command + 1; *at && *name == '-'; at++) {
            // llama.cpp takes an underscore for a hyphen in a long flag.
            size_t i = 0;
            while (name[i] && ((*at)[i] == name[i] || (i > 2 && (*at)[i] == '_' && name[i] == '-')))
                i++;
            if (!name[i] && !(*at)[i])
                of_flag = at[1] ? at[1] : "";
        }
    }
    return of_flag ? of_flag : of_variable;
}

static bool takes_flags(const char *program) {
    for (size_t i = 0; i < QT_COUNT(programs); i++)
        if (!strcmp(program, programs[i]))
            return true;
    return false;
}

// Whether the command asks for other devices, on which nothing was measured.
static bool offloads(char **command) {
    static const struct {
        const char *names, *for_none;
    } ways[] = {
        {"-ngl --n-gpu-layers --gpu-layers LLAMA_ARG_N_GPU_LAYERS", "0"},
        {"-ngld --n-gpu-layers-draft --gpu-layers-draft LLAMA_ARG_N_GPU_LAYERS_DRAFT", "0"},
        {"-dev --device LLAMA_ARG_DEVICE", "none"},
        {"-devd --device-draft", "none"},
        {"-rpc --rpc LLAMA_ARG_RPC", ""},
    };
    for (size_t i = 0; i < QT_COUNT(ways); i++) {
        const char *value = given(command, ways[i].names);
        if (value && strcmp(value, ways[i].for_none) != 0)
            return true;
    }
    return false;
}

// The file is the one that the hook will read. The verdict is that on the user's `threads`, which
// may be NULL, or else the usual one.
static bool find_verdict(const char *path, const char *threads, const struct qt_settings *settings,
                         struct qt_model_verdict *verdict) {
    struct qt_model model;
    struct qt_model_error model_error;
    if (!qt_model_read(&model, &path, 1, &model_error))
        return !qt_error("--apply: %s", model_error.text);
    struct qt_planner *planner =
        qt_need(qt_planner_load(settings, &(struct qt_plan_host){0}, QT_DB_PEEK));
    struct qt_machine machine;
    struct qt_db *db = NULL;
    struct qt_model_verdicts found = {0};
    const struct qt_model_verdict *best = NULL;
    if (qt_this_machine(&machine, &(struct qt_error){""}) &&
        qt_db_open(qt_planner_status(planner)->path, QT_DB_PEEK, &db) &&
        qt_read_verdicts(db, &model, &machine, &found))
        best = qt_verdict_on(&found, threads ? (int)strtol(threads, NULL, 10) : -1)
                   ?: qt_verdict_on(&found, machine.thread_counts[0].threads);
    const bool ok = best && *qt_verdict_flags(best).text;
    if (ok)
        *verdict = *best;
    else
        qt_note("--apply: no settings are stored for %s on these CPUs; `qtune --model` finds them",
                path);
    free(found.at);
    qt_db_close(db);
    qt_planner_free(planner);
    qt_model_free(&model);
    return ok;
}

char **qt_apply_settings(char **command) {
    static struct qt_label values[QT_QUANTIZED_CACHE];
    static char **longer;
    const char *slash = strrchr(command[0], '/'), *program = slash ? slash + 1 : command[0];
    const char *model = given(command, "-m --model LLAMA_ARG_MODEL");
    if (!takes_flags(program) || !model) {
        qt_note("--apply needs a llama.cpp program such as llama-server, with -m FILE; nothing is "
                "applied");
        return command;
    }
    struct qt_settings settings;
    struct qt_model_verdict verdict = {0};
    qt_settings_read(&settings, &(struct qt_error){""});
    if (!find_verdict(model, given(command, "-t --threads LLAMA_ARG_THREADS"), &settings, &verdict))
        return command;

    size_t count = 0;
    while (command[count])
        count++;
    longer =
        qt_need(reallocarray((void *)longer, count + 2 * QT_COUNT(values) + 1, sizeof *longer));
    memcpy((void *)longer, (void *)command, count * sizeof *longer);
    const bool is_bench = !strcmp(program, "llama-bench");
    if (offloads(command))
        verdict.settings[QT_MICRO_BATCH].value = verdict.settings[QT_FLASH_ATTENTION].value = 0;
    for (enum qt_setting i = 0; i < QT_QUANTIZED_CACHE; i++) {
        if (given(command, users_own[i]) || (is_bench && i == QT_BATCH_THREADS) ||
            (i == QT_MICRO_BATCH && !strcmp(program, "llama-embedding")))
            verdict.settings[i].value = 0;
        if (!verdict.settings[i].value)
            continue;
        values[i] = qt_setting_value(&verdict, i);
        if (is_bench && i == QT_FLASH_ATTENTION)
            strcpy(values[i].text, verdict.settings[i].value == QT_FLASH_OFF ? "0" : "1");
        longer[count++] = (char *)qt_setting_flag(i);
        longer[count++] = values[i].text;
    }
    longer[count] = NULL;
    if (settings.log && *qt_verdict_flags(&verdict).text)
        qt_note("applied%s", qt_verdict_flags(&verdict).text);
    return longer;
}
