function(add_vector_unit source)
  target_sources(qt_kernels PRIVATE ${source})
  set_source_files_properties(${source} TARGET_DIRECTORY qt_kernels PROPERTIES
    COMPILE_OPTIONS "${ARGN}")
endfunction()

add_vector_unit(portable.c)
if(QTUNE_ARCH STREQUAL x86)
  # The -mno flags undo a -march in CFLAGS, which would otherwise widen these files' vectors.
  set(avx2 -mno-avx512f -mno-avxvnni -mno-gfni -mavx2 -mfma -mf16c)
  add_vector_unit(avx2.c ${avx2})
  add_vector_unit(avx512bw.c ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(QTUNE_ARCH STREQUAL arm)
  add_vector_unit(neon.c -march=armv8-a $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
else()
  add_vector_unit(vsx.c -mcpu=power9)
  set_property(TARGET qt_kernels APPEND PROPERTY POWER10_SOURCES vsx.c)
endif()
