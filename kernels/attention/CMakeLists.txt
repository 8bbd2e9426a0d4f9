function(add_attention_kernels source)
  target_sources(qt_kernels PRIVATE ${source})
  set_source_files_properties(${source} TARGET_DIRECTORY qt_kernels PROPERTIES
    COMPILE_OPTIONS "${ARGN}")
endfunction()

add_attention_kernels(portable/portable.c)
add_subdirectory(${QTUNE_ARCH})
