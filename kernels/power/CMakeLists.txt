set(power10_sources gemm.c gemv_mma.c gemv_vector.c peak.c quantize.c unpack.c)
target_sources(qt_kernels PRIVATE cpu.c ${power10_sources})
set_source_files_properties(${power10_sources} TARGET_DIRECTORY qt_kernels
                            PROPERTIES COMPILE_OPTIONS -mcpu=power10)
