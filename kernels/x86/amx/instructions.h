// The AMX instructions. The compilers' intrinsics take only literal tile numbers, and GCC's do not
// say that they read memory. Each switch here folds away where its tile numbers are constants.
#pragma once

#include <stddef.h>

#include "kernels/x86/amx/config.h"

// clang-format off
#define EACH_SUM(X, ...) X(0, __VA_ARGS__) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__)
#define EACH_TILE(X) EACH_SUM(X) X(4) X(5) X(6) X(7)

#define ZERO_CASE(t, ...) case t: __asm__ volatile("tilezero %%tmm" #t :); break;
#define LOAD_CASE(t, ...) case t: __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #t : : "r"(rows), "r"(stride) : "memory"); break;
#define STORE_CASE(t, ...) case t: __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,1)" : : "r"(rows), "r"(stride) : "memory"); break;
#define DOT_CASE(c, name, a, b) case (c) << 6 | (a) << 3 | (b): __asm__ volatile(name " %%tmm" #b ", %%tmm" #a ", %%tmm" #c :); break;
#define DOT_CASES(name) \
    EACH_SUM(DOT_CASE, name, 4, 6) EACH_SUM(DOT_CASE, name, 4, 7) EACH_SUM(DOT_CASE, name, 5, 6) EACH_SUM(DOT_CASE, name, 5, 7)
#define NO_OTHER_CASE default: __builtin_trap();

QT_INLINE void tile_zero(int tile) {
    switch (tile) { EACH_TILE(ZERO_CASE) NO_OTHER_CASE }
}

QT_INLINE void tile_load(int tile, const void *rows, size_t stride) {
    switch (tile) { EACH_TILE(LOAD_CASE) NO_OTHER_CASE }
}

QT_INLINE void tile_store(int tile, void *rows, size_t stride) {
    switch (tile) { EACH_TILE(STORE_CASE) NO_OTHER_CASE }
}

// c += a * b, on tiles in the roles that config.h gives them. The bytes of a are signed.
QT_INLINE void tile_dot_signed(int c, int a, int b) {
    switch (c << 6 | a << 3 | b) { DOT_CASES("tdpbssd") NO_OTHER_CASE }
}

QT_INLINE void tile_dot_unsigned(int c, int a, int b) {
    switch (c << 6 | a << 3 | b) { DOT_CASES("tdpbsud") NO_OTHER_CASE }
}

QT_INLINE void tile_dot_bf16(int c, int a, int b) {
    switch (c << 6 | a << 3 | b) { DOT_CASES("tdpbf16ps") NO_OTHER_CASE }
}
// clang-format on

QT_INLINE void tile_load_config(const struct qt_tile_config *config) {
    __asm__ volatile("ldtilecfg %0" : : "m"(*config));
}

QT_INLINE void tile_store_config(struct qt_tile_config *config) {
    __asm__ volatile("sttilecfg %0" : "=m"(*config));
}

QT_INLINE void tile_release(void) {
    __asm__ volatile("tilerelease" :);
}
