// Stands before kernels/x86/amx/instructions.h on the include path, so that the same kernels call
// the model in tests/x86_model/tiles.c.
#pragma once

#include <stddef.h>

#include "kernels/x86/amx/config.h"

void tile_zero(int tile);
void tile_load(int tile, const void *rows, size_t stride);
void tile_store(int tile, void *rows, size_t stride);
void tile_dot_signed(int c, int a, int b);
void tile_dot_unsigned(int c, int a, int b);
void tile_dot_bf16(int c, int a, int b);
void tile_load_config(const struct qt_tile_config *config);
void tile_store_config(struct qt_tile_config *config);
void tile_release(void);
