#include "dispatch/plan/parameters.h"

#include <stdio.h>
#include <string.h>

const struct qt_found *qt_found_for(const struct qt_found_table *table,
                                    const struct qt_operation *operation, int threads) {
    for (const struct qt_found *at = table->at; at < table->at + table->count; at++)
        if (at->operation == operation && at->threads == threads)
            return at;
    return NULL;
}

const struct qt_parameters *qt_parameters_for(const struct qt_found_table *table,
                                              const struct qt_operation *operation, int threads) {
    const struct qt_found *found = qt_found_for(table, operation, threads);
    return found ? &found->parameters : NULL;
}

void qt_add_found(struct qt_found_table *table, const struct qt_found *found) {
    const struct qt_found *earlier = qt_found_for(table, found->operation, found->threads);
    if (earlier)
        table->at[earlier - table->at] = *found;
    else if (table->count < QT_MAX_SEARCHES)
        table->at[table->count++] = *found;
}

static struct qt_label subject_of(const struct qt_operation *operation, int64_t threads) {
    struct qt_label subject;
    snprintf(subject.text, sizeof subject.text, "%s on %lld", operation->name, (long long)threads);
    return subject;
}

struct qt_db_finding qt_finding_of(const struct qt_found *found, struct qt_label *subject) {
    *subject = subject_of(found->operation, found->threads);
    struct qt_db_finding finding = {.kind = QT_PARAMETERS,
                                    .subject = subject->text,
                                    .revision = found->revision,
                                    .note = found->operation->name};
    qt_add_figure(&finding, "threads", found->threads);
    for (int i = 0; found->operation->parameters[i].name; i++)
        if (found->parameters.values[i])
            qt_add_figure(&finding, found->operation->parameters[i].name,
                          found->parameters.values[i]);
    return finding;
}

void qt_add_finding(struct qt_found_table *table, const struct qt_db_finding *finding,
                    int64_t vetoed_until) {
    const int64_t threads = qt_figure(finding, "threads");
    if (strcmp(finding->kind, QT_PARAMETERS) != 0 || threads > QT_LARGEST_VALUE)
        return;
    QT_EACH_OPERATION (operation) {
        if (!operation->parameters ||
            strcmp(finding->subject, subject_of(operation, threads).text) != 0)
            continue;
        struct qt_found found = {
            .operation = operation, .threads = (int)threads, .measured_at = finding->measured_at};
        snprintf(found.revision, sizeof found.revision, "%s", finding->revision);
        for (int i = 0; operation->parameters[i].name; i++) {
            const int64_t value = qt_figure(finding, operation->parameters[i].name);
            if (value <= QT_LARGEST_VALUE && finding->measured_at > vetoed_until)
                found.parameters.values[i] = (int)value;
        }
        qt_add_found(table, &found);
    }
}
