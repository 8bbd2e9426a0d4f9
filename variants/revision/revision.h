// Revisions tell whether a stored time was measured on today's code.
//
// The build hashes the machine code and constants that each marked function can reach, short of
// other marked functions. So a comment, a name or another variant's code changes no revision, and
// another compiler or level of optimization does.
#pragma once

// Marks a function of kernels/ or variants/, and gives its name for qt_revision_of. The build finds
// the marks in the C files of variants/.
#define QT_CODE(function) #function

struct qt_revision {
    const char *function, *hash;
};

// The build writes this table. It ends with a NULL function.
extern const struct qt_revision qt_revisions[];

// Twelve hex digits; "" for a function that is not marked.
const char *qt_revision_of(const char *function);
