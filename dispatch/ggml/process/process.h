// What the hook has once per process: its settings, its log and the store of packs.
#pragma once

#include "dispatch/packs/store.h"

const struct qt_settings *qt_process_settings(void);
struct qt_pack_store *qt_process_packs(void);
int qt_process_check_samples(void); // QTUNE_CHECK; 0: no checking

// A ggml has been probed; `fault` is NULL if it passed. Until then the hook leaves no trace.
void qt_process_meet_host(const char *fault);
void qt_process_note_database(const struct qt_races_status *database);

// A graph has come by.
void qt_process_engage(void);
bool qt_process_engaged(void); // this very process, and not the one that it was forked from

// One line on stderr, if QTUNE_LOG is `level` or more.
__attribute__((format(printf, 2, 3))) void qt_log(int level, const char *format, ...);
