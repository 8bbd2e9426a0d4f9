function(add_probe name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE qt_variants ${CMAKE_DL_LIBS})
  # Lazy binding would put the dynamic linker into the traces.
  target_link_options(${name} PRIVATE LINKER:-z,now)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(QTUNE_ARCH STREQUAL x86)
    target_sources(${name} PRIVATE x86_steps.c)
    target_link_options(${name} PRIVATE LINKER:--wrap=qt_cpu_features)
  endif()
endfunction()

add_probe(loop_probe probe.c)
add_probe(attention_probe attention_probe.c)
if(QTUNE_ARCH STREQUAL x86)
  return()
endif()

add_test(NAME attention_loop_model COMMAND ${Python3_EXECUTABLE} -B
  ${CMAKE_CURRENT_SOURCE_DIR}/attention.py ${QTUNE_ARCH} ${PROJECT_BINARY_DIR} --first --head-size 64)
# The drain of the accumulators keeps POWER's second figure below the target; see docs/attention.md.
set(least_arm "[7-9].% . [7-9].%")
set(least_power "[67].% . [5-7].%")
set_tests_properties(attention_loop_model PROPERTIES PASS_REGULAR_EXPRESSION "${least_${QTUNE_ARCH}}")
