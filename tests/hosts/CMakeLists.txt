# The hook inside llama.cpp's own programs. A sanitized or foreign hook cannot be preloaded there.
if(NOT QTUNE_PLAIN_BUILD)
  return()
endif()

add_library(refuse_mappings MODULE refuse_mappings.c)
target_link_libraries(refuse_mappings PRIVATE ${CMAKE_DL_LIBS})
add_library(faulty_disk MODULE faulty_disk.c)
add_library(backend_ops_bridge MODULE backend_ops_bridge.c)
target_link_libraries(backend_ops_bridge PRIVATE ${CMAKE_DL_LIBS})
add_library(plain_program OBJECT plain_program.c)

set(variables QTUNE_TEST_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
    QTUNE_TEST_OBJECT=$<TARGET_OBJECTS:plain_program>)
# host_test(NAME SUITES ... [VARIABLES ...] [OPTIONS ...]) runs test_SUITE.py for each suite.
function(host_test name)
  cmake_parse_arguments(ARG "" "" "SUITES;VARIABLES;OPTIONS" ${ARGN})
  list(TRANSFORM ARG_SUITES REPLACE "^.+$" "${CMAKE_CURRENT_SOURCE_DIR}/test_\\0.py")
  add_test(NAME hosts_${name} COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider
           ${ARG_OPTIONS} ${ARG_SUITES})
  list(APPEND variables ${ARG_VARIABLES})
  set_tests_properties(hosts_${name} PROPERTIES TIMEOUT 900 ENVIRONMENT "${variables}")
endfunction()

foreach(suite layers linking loading_modes memory native pack_files plan programs server status)
  host_test(${suite} SUITES ${suite})
endforeach()
# Together, since pytest fails a run with no test, and on Arm only the first may have its host.
host_test(others SUITES rpc erased_originals ollama whisper)
host_test(again_native SUITES layers linking programs server VARIABLES QTUNE_TEST_NATIVE=1
          OPTIONS -k "not older_build and not faster_of_blas")
