#include "db/schema.h"

// A released step never changes: add another. Names are text, so that new formats, variants and
// limits need no step, and rows merge without renumbering. Keys start with the machine, so that
// its rows are one run of pages however many others share the file.
static const char *const steps[] = {
    "CREATE TABLE machine (\n"
    "  key TEXT NOT NULL PRIMARY KEY,\n"
    "  name TEXT NOT NULL,\n"
    "  identity TEXT NOT NULL\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE host (\n"
    "  id TEXT NOT NULL PRIMARY KEY,\n"
    "  name TEXT NOT NULL\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE measurement (\n"
    "  machine TEXT NOT NULL,\n"
    "  format TEXT NOT NULL,\n"
    "  m INTEGER NOT NULL,\n"
    "  k INTEGER NOT NULL,\n"
    "  experts INTEGER NOT NULL,\n"
    "  threads INTEGER NOT NULL,\n"
    "  n INTEGER NOT NULL,\n"
    "  variant TEXT NOT NULL,\n"
    "  revision TEXT NOT NULL,\n"
    "  seconds REAL NOT NULL,\n"
    "  spread REAL NOT NULL,\n"
    "  samples INTEGER NOT NULL,\n"
    "  failure TEXT,\n"
    "  measured_at INTEGER NOT NULL,\n"
    "  PRIMARY KEY (machine, format, m, k, experts, threads, n, variant, revision)\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE machine_limit (\n"
    "  machine TEXT NOT NULL,\n"
    "  name TEXT NOT NULL,\n"
    "  threads INTEGER NOT NULL,\n"
    "  value REAL NOT NULL,\n"
    "  measured_at INTEGER NOT NULL,\n"
    "  PRIMARY KEY (machine, name, threads)\n"
    ") WITHOUT ROWID;\n",
};

const struct qt_schema qt_current_schema = {steps, sizeof steps / sizeof *steps};
