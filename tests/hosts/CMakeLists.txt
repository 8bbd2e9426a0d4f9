# The hook inside llama.cpp's own programs. A sanitized or foreign hook cannot be preloaded there.
if(NOT QTUNE_PLAIN_BUILD)
  return()
endif()

add_library(refuse_mappings MODULE refuse_mappings.c)
target_link_libraries(refuse_mappings PRIVATE ${CMAKE_DL_LIBS})
add_library(faulty_disk MODULE faulty_disk.c)
add_library(plain_program OBJECT plain_program.c)

set(variables QTUNE_TEST_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
    QTUNE_TEST_OBJECT=$<TARGET_OBJECTS:plain_program>)
foreach(suite linking loading_modes memory pack_files plan programs server)
  add_test(NAME hosts_${suite} COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
  set_tests_properties(hosts_${suite} PROPERTIES TIMEOUT 900 ENVIRONMENT
    "${variables}")
endforeach()
