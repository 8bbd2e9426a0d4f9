// Turns columns of floats into the tiles of quantized activations that a kernel reads.
#pragma once

#include "variants/matmul/driver.h"

// These two are for all threads together, and fill the shared scratch: with a round's columns, or
// with the problem's sources.
void qt_quantize_round(const struct qt_pass *pass, const struct qt_round *round);
void qt_quantize_sources(const struct qt_pass *pass);

// These two fill the thread's own scratch with one block: from its floats, or from the sources.
void qt_quantize_own(const struct qt_pass *pass, const struct qt_column_block *block);
void qt_gather_own(const struct qt_pass *pass, const struct qt_column_block *block);
