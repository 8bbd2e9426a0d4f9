set(power10_sources gemm.c gemv_mma.c gemv_vector.c peak.c quantize.c unpack.c)
set(power10_flags -mcpu=power10)
if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  # Clang rates an MMA instruction as too large to unroll, and would keep accumulators in memory.
  list(APPEND power10_flags -mllvm -pragma-unroll-threshold=4294967295)
endif()

target_sources(qt_kernels PRIVATE cpu.c ${power10_sources})
set_source_files_properties(${power10_sources} TARGET_DIRECTORY qt_kernels
                            PROPERTIES COMPILE_OPTIONS "${power10_flags}")
set_target_properties(qt_kernels PROPERTIES POWER10_SOURCES "${power10_sources}")
set(QTUNE_POWER10 ${power10_flags} PARENT_SCOPE) # for the other folders of kernels
