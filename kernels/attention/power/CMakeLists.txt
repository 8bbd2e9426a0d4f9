if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  # Clang rates an MMA instruction as too large to unroll, and would keep accumulators in memory.
  set(in_order -mllvm -pragma-unroll-threshold=4294967295)
else()
  set(in_order -fno-schedule-insns -fno-schedule-insns2 -fno-ivopts) # keep the loads a step ahead
endif()
add_attention_kernels(vsx.c -mcpu=power9)
add_attention_kernels(mma.c -mcpu=power10 ${in_order})
# The test of instructions lets these hold more than POWER8 has.
set_property(TARGET qt_kernels APPEND PROPERTY POWER10_SOURCES vsx.c mma.c)
