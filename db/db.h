// The tuning database. It stores names and numbers, and knows no operation. docs/database.md
// describes the file.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// One candidate's result in a race.
struct qt_db_time {
    const char *candidate;
    const char *revision;  // of a variant's code; for a handoff, the host's id
    double seconds;        // the median of one whole run; 0 if it failed
    double spread;         // the median absolute deviation, as a share of the median
    int samples;           // 0 if it failed
    const char *failure;   // NULL, or what went wrong, such as "wrong result"
    double second_seconds; // in the second race, which checks a win; 0 if it had no time there
};

enum { QT_DB_MAX_SIZES = 8 };

struct qt_db_size {
    char name[24]; // lowercase letters and underscores
    int64_t value;
};

// A race counts as busy if other processes disturbed more than this share of its samples.
#define QT_BUSY_SHARE 0.25

// Candidates that were timed side by side. Their times compare with each other, and with no others.
struct qt_db_race {
    // The case that was timed.
    const char *machine; // its key
    const char *operation, *format;
    struct qt_db_size sizes[QT_DB_MAX_SIZES];
    int size_count;
    int threads;

    const char *build; // the revision of the whole qtune that ran it
    bool optimized;    // that qtune was neither a debug build nor a sanitized one
    const char *host;  // the id of the ggml that ran its handoffs, or NULL
    int64_t measured_at;
    double busy; // the share of its samples that were disturbed; 0 if unknown

    const struct qt_db_time *times;
    int time_count;
};

// What a machine can do at best, such as "read_bytes_per_second".
struct qt_db_limit {
    const char *machine;
    const char *name;
    int threads;
    double value;
    int64_t measured_at;
};

enum { QT_DB_MAX_FIGURES = 40 };

// What the tuner has concluded about something other than a case, such as a model's speed. A
// machine has one finding of a kind about a subject.
struct qt_db_finding {
    const char *machine, *kind, *subject;
    const char *revision; // of the code that it holds for
    const char *note;     // for people, such as the name of a file
    struct qt_db_size figures[QT_DB_MAX_FIGURES];
    int figure_count;
    int64_t measured_at;
};

// A figure is a whole number from 0 to 2^53, and one that is absent is 0. There must be room.
int64_t qt_figure(const struct qt_db_finding *finding, const char *name);
void qt_add_figure(struct qt_db_finding *finding, const char *name, int64_t value);

// What the key of a machine or the id of a host stands for.
struct qt_db_name {
    const char *id, *name;
    const char *identity; // NULL for a host
};

// Microseconds of Unix time, for `measured_at`.
int64_t qt_db_now(void);

#define QT_PRUNE_HINT "`qtune db prune` removes such rows"

enum qt_db_mode {
    QT_DB_PEEK,   // read-only; gives up on a lock within half a second
    QT_DB_READ,   // read-only; waits some seconds for a lock
    QT_DB_COPY,   // the same, into memory: a steady view that holds up no writer
    QT_DB_UPDATE, // the first change also migrates an older file, in the same transaction
    QT_DB_CREATE, // the same, and makes the file and its folders if need be
};

struct qt_db;

// As with sqlite3_open, `*db` is set on failure too: ask it for the error, and close it. A file
// that is refused is left as it was. QT_DB_PEEK and QT_DB_READ keep writers out until they close.
bool qt_db_open(const char *path, enum qt_db_mode mode, struct qt_db **db);
void qt_db_close(struct qt_db *db); // takes NULL; never use or close one across fork

// One printable line on the last failure, which names the file and the cause. It takes NULL, which
// qt_db_open gives without memory.
const char *qt_db_error(const struct qt_db *db);
// Sets that line to the file's name and this text, and returns false.
__attribute__((format(printf, 2, 3))) bool qt_db_fail(struct qt_db *db, const char *format, ...);

int qt_db_version(const struct qt_db *db); // of the file's format

// Each is one transaction. A race replaces the earlier races of its case that timed nothing more,
// unless only it was busy, and it lifts the case's failures of the candidates that it has run.
bool qt_db_store_race(struct qt_db *db, const struct qt_db_race *race,
                      const struct qt_db_name *machine, const struct qt_db_name *host_or_null);
bool qt_db_store_limit(struct qt_db *db, const struct qt_db_limit *limit,
                       const struct qt_db_name *machine);
bool qt_db_store_finding(struct qt_db *db, const struct qt_db_finding *finding,
                         const struct qt_db_name *machine);

// Visitors get checked rows, whose strings last only for the call. One that returns false ends the
// walk. A NULL `machine` stands for all. The races of one case come one after another.
typedef bool qt_race_visitor(const struct qt_db_race *race, void *context);
typedef bool qt_limit_visitor(const struct qt_db_limit *limit, void *context);
typedef bool qt_finding_visitor(const struct qt_db_finding *finding, void *context);
typedef bool qt_name_visitor(const struct qt_db_name *name, void *context);

bool qt_db_races(struct qt_db *db, const char *machine, qt_race_visitor *visit, void *context);
bool qt_db_limits(struct qt_db *db, const char *machine, qt_limit_visitor *visit, void *context);
bool qt_db_findings(struct qt_db *db, const char *machine, qt_finding_visitor *visit,
                    void *context);
bool qt_db_machines(struct qt_db *db, qt_name_visitor *visit, void *context);
bool qt_db_hosts(struct qt_db *db, qt_name_visitor *visit, void *context);
