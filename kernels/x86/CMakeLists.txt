target_sources(qt_kernels PRIVATE cpu.c amx/support.c)

function(add_kernels flags)
  target_sources(qt_kernels PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY qt_kernels PROPERTIES
    COMPILE_OPTIONS "${flags}")
endfunction()

# The -mno flags undo a -march in CFLAGS, which would otherwise widen these files' vectors.
set(avx2 -mno-avx512f -mno-avxvnni -mno-gfni -mavx2 -mfma -mf16c)
set(avx512bw ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(avx512vnni ${avx512bw} -mavx512vnni)
add_kernels("${avx2}" quantize.c avx2_gemv.c avx2_panels.c avx2_widened.c)
add_kernels("${avx2};-mavxvnni" avxvnni_gemv.c avxvnni_panels.c)
add_kernels("${avx512bw}" avx512bw_gemv.c avx512bw_panels.c)
add_kernels("${avx512vnni}" avx512vnni_gemv.c avx512vnni_panels.c)
add_kernels("${avx512vnni};-mgfni" avx512gfni_gemv.c)
add_kernels("${avx512vnni}" amx/config.c amx/deep.c amx/peak.c amx/standard_16x16.c
            amx/standard_32x32.c amx/standard_unpack.c)

# For the other folders of kernels.
set(QTUNE_AVX2 ${avx2} PARENT_SCOPE)
set(QTUNE_AVX512BW ${avx512bw} PARENT_SCOPE)
