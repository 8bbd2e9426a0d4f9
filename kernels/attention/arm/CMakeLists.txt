# GCC's scheduling before register allocation would hoist these kernels' loads and spill.
set(in_order $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
add_attention_kernels(neon.c -march=armv8-a ${in_order})
add_attention_kernels(sdot.c -march=armv8.2-a+dotprod ${in_order})
