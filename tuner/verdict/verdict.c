#include "tuner/verdict/verdict.h"

#include "tuner/cli/output.h"

#include <stdlib.h>
#include <string.h>

static struct qt_label cpus_of(const struct qt_machine *machine) {
    struct qt_label text;
    snprintf(text.text, sizeof text.text, " on %d of %d CPUs", machine->thread_counts[0].threads,
             machine->cpus);
    return text;
}

static struct qt_label usual_subject(const struct qt_model *model,
                                     const struct qt_machine *machine) {
    uint64_t hash = qt_hash_text(QT_EMPTY_HASH, model->files[0].architecture);
    for (const struct qt_model_group *at = model->groups; at < model->groups + model->group_count;
         at++) {
        const int64_t sizes[] = {at->m, at->k, at->matrices, at->experts_used};
        hash = qt_hash_bytes(qt_hash_text(hash, qt_formats[at->format].name), sizes, sizeof sizes);
    }
    struct qt_label subject;
    qt_hash_id(hash, subject.text);
    snprintf(strchr(subject.text, '\0'), sizeof subject.text - QT_ID_SIZE, "%.60s",
             cpus_of(machine).text);
    return subject;
}

struct qt_label qt_verdict_subject(const struct qt_model *model, const struct qt_machine *machine,
                                   int threads) {
    const struct qt_label usual = usual_subject(model, machine);
    struct qt_label subject;
    snprintf(subject.text, sizeof subject.text, "-t %d %.78s", threads, usual.text);
    return threads == machine->thread_counts[0].threads ? usual : subject;
}

// Copies one number to the finding or from it.
struct transfer {
    struct qt_db_finding *to;
    const struct qt_db_finding *from;
};

static void copy(struct transfer transfer, int64_t *number, const char *first, const char *second,
                 const char *third) {
    char name[sizeof transfer.to->figures->name];
    snprintf(name, sizeof name, "%s%s%s", first, second, third);
    if (transfer.to)
        qt_add_figure(transfer.to, name, *number);
    else
        *number = qt_figure(transfer.from, name);
}

static void copy_all(struct transfer transfer, struct qt_model_verdict *verdict) {
    static const char *const contexts[] = {"empty", "deep"}, *const phases[] = {"_tg", "_pp"};
    static const char *const ways[] = {"_stock", "_untuned", "_tuned"};
    static const char *const settings[] = {"t", "tb", "ub", "fa", "cache"};
    copy(transfer, &verdict->threads, "threads", "", "");
    copy(transfer, &verdict->busy, "busy", "", "");
    copy(transfer, &verdict->lost, "lost", "", "");
    copy(transfer, &verdict->failed, "failed", "", "");
    copy(transfer, &verdict->formats, "formats", "", "");
    for (int context = 0; context < QT_CONTEXT_COUNT; context++) {
        struct qt_model_speed *speed = &verdict->speeds[context];
        copy(transfer, &speed->depth, contexts[context], "_depth", "");
        copy(transfer, &speed->rounds, contexts[context], "_rounds", "");
        for (int phase = 0; phase < QT_PHASE_COUNT; phase++) {
            copy(transfer, &speed->tokens[phase], contexts[context], phases[phase], "_tokens");
            for (int way = 0; way < QT_WAY_COUNT; way++)
                copy(transfer, &speed->nanoseconds[way][phase], contexts[context], phases[phase],
                     ways[way]);
        }
    }
    for (int i = 0; i < QT_SETTING_COUNT; i++) {
        copy(transfer, &verdict->settings[i].value, settings[i], "", "");
        copy(transfer, &verdict->settings[i].gain, settings[i], "_gain", "");
    }
}

struct qt_db_finding qt_verdict_finding(struct qt_model_verdict *verdict, const char *subject) {
    struct qt_db_finding finding = {
        .kind = QT_MODEL_VERDICT, subject, verdict->revision, verdict->model};
    copy_all((struct transfer){.to = &finding}, verdict);
    return finding;
}

struct search {
    struct qt_label ending; // of the subject
    int usual_threads;
    struct qt_model_verdicts *found;
};

static bool take_verdict(const struct qt_db_finding *finding, void *context) {
    const struct search *search = context;
    const size_t length = strlen(finding->subject), wanted = strlen(search->ending.text);
    if (strcmp(finding->kind, QT_MODEL_VERDICT) != 0 || length < wanted ||
        strcmp(finding->subject + length - wanted, search->ending.text) != 0)
        return true;
    struct qt_model_verdicts *found = search->found;
    found->at = qt_need(reallocarray(found->at, found->count + 1, sizeof *found->at));
    struct qt_model_verdict *verdict = &found->at[found->count++];
    *verdict = (struct qt_model_verdict){.measured_at = finding->measured_at};
    snprintf(verdict->model, sizeof verdict->model, "%s", finding->note);
    snprintf(verdict->revision, sizeof verdict->revision, "%s", finding->revision);
    copy_all((struct transfer){.from = finding}, verdict);
    verdict->on_other_threads = verdict->threads != search->usual_threads;
    return true;
}

bool qt_read_verdicts(struct qt_db *db, const struct qt_model *model,
                      const struct qt_machine *machine, struct qt_model_verdicts *verdicts) {
    *verdicts = (struct qt_model_verdicts){0};
    struct search search = {model ? usual_subject(model, machine) : cpus_of(machine),
                            machine->thread_counts[0].threads, verdicts};
    return qt_db_findings(db, machine->key, take_verdict, &search);
}

const struct qt_model_verdict *qt_verdict_on(const struct qt_model_verdicts *verdicts,
                                             int threads) {
    for (int i = 0; i < verdicts->count; i++)
        if (verdicts->at[i].threads == threads)
            return &verdicts->at[i];
    return NULL;
}
