// A 64-bit digest that runs at the speed of memory. It detects damage and other weights, and is no
// defence against forgery. Pack files store it, so a change to it needs a new file version.
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t qt_digest(uint64_t seed, const void *data, size_t bytes);
