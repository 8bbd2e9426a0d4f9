// Chooses how to hold a tensor and what multiplies it, from measurements or from the defaults.
// Nothing here prints. Planners and plans never change once made, so threads may share them.
#pragma once

#include "dispatch/plan_settings.h"
#include "variants/matmul/variant.h"

// The ggml that products can be handed to.
struct qt_plan_host {
    bool present;
    char id[QT_ID_SIZE]; // its qt_file_id; "" if unknown: the newest handoff rows count as fresh
};

// What a planner has to go on.
struct qt_planner_status {
    char path[PATH_MAX]; // the database that was read; "" if none
    int rows;            // in use for this machine; 0: all choices are defaults
    int stale_rows;      // among them
    int failed_rows;     // among them
    // The file is foreign, corrupt, newer, locked or absurd, or was named and is missing. The
    // planner works on defaults; a command should fail with `cause`.
    bool fault;
    // One line that is always set, such as "no database at PATH; using built-in defaults".
    struct qt_error message;
    struct qt_error cause; // the same, without what is done about it
};

struct qt_planner;

// Reads this machine's rows and closes the database. NULL only without memory.
// `mode` is QT_DB_PEEK inside someone else's program, and QT_DB_READ in a command.
struct qt_planner *qt_planner_load(const struct qt_settings *settings,
                                   const struct qt_plan_host *host, enum qt_db_mode mode);
// Reads no database.
struct qt_planner *qt_planner_untuned(const struct qt_settings *settings,
                                      const struct qt_plan_host *host);
void qt_planner_free(struct qt_planner *planner); // after its plans; takes NULL
const struct qt_planner_status *qt_planner_status(const struct qt_planner *planner);

// Whether this qtune, on this CPU, could have measured the row.
bool qt_planner_knows(const struct qt_measurement *row);

// One matrix: a dense tensor, or one expert.
struct qt_shape {
    enum qt_format_id format;
    int64_t m, k;
    bool experts;
};

// The first three convert to enum qt_layout.
enum qt_hold { QT_HOLD_NATIVE, QT_HOLD_PACKED, QT_HOLD_EXPANDED, QT_HOLD_HOST, QT_HOLD_COUNT };

enum qt_basis {
    QT_BASIS_DEFAULT,
    QT_BASIS_MEASURED, // at this shape and thread count
    QT_BASIS_BORROWED, // from the nearest shape or thread count
    QT_BASIS_FORCED,   // by QTUNE_VARIANT
};

const char *qt_hold_name(enum qt_hold hold);    // "native", "packed", "expanded" or "host"
const char *qt_basis_name(enum qt_basis basis); // "default", "measured", "borrowed" or "forced"

struct qt_routes;

// Bytes and seconds are for one matrix.
struct qt_plan {
    struct qt_shape shape;
    enum qt_hold hold;
    enum qt_basis basis; // of the hold
    size_t pack_bytes;   // 0 unless packed or expanded
    bool reads_original; // at some n, so the file's blocks must stay resident
    // Seconds of the workload that the pack saves, per byte that the plan keeps resident. Where
    // memory is short, admit the highest first.
    double reward;
    double seconds[QT_HOLD_COUNT]; // of the workload in each hold; 0 where not known
    struct qt_routes *routes;
};

// Decides the hold for `threads` threads (0: the machine's likeliest count), among those whose
// pack takes at most `max_pack_bytes` a matrix (SIZE_MAX: any). It searches the format's rows many
// times, so let tensors of one shape share the result. NULL only without memory.
struct qt_plan *qt_plan_new(const struct qt_planner *planner, const struct qt_shape *shape,
                            int threads, size_t max_pack_bytes);
void qt_plan_free(struct qt_plan *plan); // takes NULL

// The hot path: no lock, no allocation. For experts, n is the mean columns per active expert.
// The variant's `layout` says whether it reads the pack or the file's blocks. `has_pack` false
// gives the fallback for a refused pack; plans without a pack ignore it.
// NULL hands off to the host. Without a host it means that every variant has failed here.
const struct qt_matmul_variant *qt_plan_lookup(const struct qt_plan *plan, bool has_pack, int64_t n,
                                        int threads);

// Why a lookup gives what it gives. Seconds are scaled to the plan's shape, at `source_n`
// columns; they are 0 where nothing was measured.
struct qt_choice {
    const struct qt_matmul_variant *variant; // as from qt_plan_lookup
    const char *name;                 // the variant's, or a handoff's
    enum qt_basis basis;
    int64_t last_n; // the largest n that gets the same variant without a break; INT64_MAX: all
    double seconds;
    const char *runner_up; // the best other candidate that the hold allows, or NULL
    double runner_up_seconds;
    double noise;           // as a share: a margin below it is a tie, and may be negative
    double host_seconds;    // llama.cpp's own path: handoff/host, or else handoff/vecdot
    bool stale;             // one of these times is from another revision or host
    struct qt_shape source; // where the times were measured
    int64_t source_n;
    int source_threads;
};

struct qt_choice qt_plan_explain(const struct qt_plan *plan, bool has_pack, int64_t n, int threads);

// The planner's rows, in order of format, shape, threads and n: for each candidate the fresh row,
// or else the newest.
struct qt_timing {
    struct qt_shape shape;
    int threads;
    int64_t n;
    const struct qt_matmul_variant *variant; // NULL for a handoff
    const char *name;
    double seconds;
    double error; // the standard error of `seconds`, as a share
    int64_t measured_at;
    bool stale, failed;
    bool usable; // the settings and the host allow it, and it has not failed for this format
};

const struct qt_timing *qt_planner_timings(const struct qt_planner *planner, int *count);
