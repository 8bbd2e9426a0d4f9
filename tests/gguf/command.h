// Runs the program that the variable QTUNE names, with tuning.db as its database and no llama.cpp.
#pragma once

// What the last run printed.
extern char out[1 << 16], err[1 << 16];

// The arguments are read by a shell. Returns the exit status.
int qtune(const char *arguments);
