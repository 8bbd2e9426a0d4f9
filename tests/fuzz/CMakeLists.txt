# libFuzzer comes with Clang, so the `clang` preset builds and runs these.
if(NOT CMAKE_C_COMPILER_ID STREQUAL "Clang" OR QTUNE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

# Builds fuzz_NAME from NAME.c and instrumented copies of the COVER sources, and its seeds in the
# folder NAME_corpus from NAME_seeds.c. The test is a short run that is the same every time.
function(qtune_fuzz name)
  cmake_parse_arguments(ARG "" "RUNS" "COVER;LIBRARIES" ${ARGN})
  set(sanitize -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  file(GLOB covered CONFIGURE_DEPENDS ${ARG_COVER})
  add_executable(fuzz_${name} ${name}.c fuzz.c ${covered})
  target_compile_options(fuzz_${name} PRIVATE ${sanitize} -g1)
  target_link_options(fuzz_${name} PRIVATE ${sanitize})
  target_link_libraries(fuzz_${name} PRIVATE ${ARG_LIBRARIES})

  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name}_corpus)
  file(MAKE_DIRECTORY ${corpus})
  add_executable(seed_${name} ${name}_seeds.c fuzz.c)
  target_link_libraries(seed_${name} PRIVATE ${ARG_LIBRARIES})
  add_custom_command(TARGET seed_${name} POST_BUILD COMMAND seed_${name} WORKING_DIRECTORY ${corpus})
  add_dependencies(fuzz_${name} seed_${name})

  add_test(NAME fuzz_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:fuzz_${name}>
                                     -seed=1 -runs=${ARG_RUNS})
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz TIMEOUT 900)
endfunction()

qtune_fuzz(gguf RUNS 20000 COVER ${PROJECT_SOURCE_DIR}/tuner/gguf/*.c LIBRARIES qt_test_gguf)

add_library(qt_db_sample STATIC db_sample.c)
target_link_libraries(qt_db_sample PUBLIC qt_dispatch)
target_compile_definitions(qt_db_sample PRIVATE
  QT_VERSION_1="${PROJECT_SOURCE_DIR}/tests/db/version1.db")
qtune_fuzz(db RUNS 2000 COVER ${PROJECT_SOURCE_DIR}/db/*.c ${PROJECT_SOURCE_DIR}/dispatch/plan/*.c
           LIBRARIES qt_db_sample)
target_link_options(fuzz_db PRIVATE -Wl,--wrap=qt_this_machine)
