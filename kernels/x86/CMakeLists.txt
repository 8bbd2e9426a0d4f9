target_sources(qt_kernels PRIVATE cpu.c)
