add_executable(loop_probe probe.c)
target_link_libraries(loop_probe PRIVATE qt_variants ${CMAKE_DL_LIBS})
# Lazy binding would put the dynamic linker into the traces.
target_link_options(loop_probe PRIVATE LINKER:-z,now)
set_target_properties(loop_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
if(QTUNE_ARCH STREQUAL x86)
  target_sources(loop_probe PRIVATE x86_steps.c)
  target_link_options(loop_probe PRIVATE LINKER:--wrap=qt_amx_features)
endif()
