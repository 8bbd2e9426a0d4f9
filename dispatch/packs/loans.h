// Lets a file stand in for memory that holds the same bytes. Thread-safe.
//
// A range that is lent becomes a private mapping of the file, at the same address. It takes no
// memory until it is read, and then the kernel supplies the bytes, whoever reads: the program, a
// system call or a child process.
//
// That holds while the file is unchanged, so it is under a read lease. A process that opens it for
// writing waits until a thread here has recalled the ranges, which copies them back into memory.
// Those that the writer leaves as they were are lent again.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Notes that a range of `owner`'s memory is about to be read from that offset of a file. The
// address and the offset lie equally far into a page. The caller keeps its descriptor.
void qt_loan_offer(const void *owner, const void *data, size_t bytes, int file, int64_t offset);

// Leases the file of an offered range and compares the two. True if the range may now be lent.
bool qt_loan_prove(const void *owner, const void *data, size_t bytes);

// Lends whole pages within a proven range. It does nothing once the range has been recalled.
void qt_loan_lend(void *pages, size_t bytes);

// Puts a mapping of a whole file under the same protection, if the file can be leased.
void qt_loan_guard(const void *owner, const void *mapping, size_t bytes, int file);

// Takes a part of such a mapping out of the resident set, unless it has been recalled.
void qt_loan_drop_pages(const void *data, size_t bytes);

// Recalls the ranges that overlap one which is about to be written. They stay on offer.
void qt_loans_recall(const void *data, size_t bytes);

// Forgets the ranges of an owner that is about to free them. Their contents are lost.
void qt_loans_end(const void *owner);

// `report` is called, on a thread of its own, after a writer has caused a recall. With `lost`, the
// file had changed by then, and those bytes cannot be accessed any more.
void qt_loans_on_recall(void (*report)(size_t bytes, bool lost));
