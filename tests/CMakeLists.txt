pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Slow tests run in this kind of build alone: the preset `default`.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT QTUNE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(QTUNE_PLAIN_BUILD TRUE)
endif()

# qtune_test(NAME SOURCES ... LIBRARIES ...) builds the cmocka suite test_NAME and registers it.
# Exit status 77 means skipped.
function(qtune_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(test_${name} ${ARG_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${ARG_LIBRARIES} PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

add_subdirectory(kernels)
if(QTUNE_ARCH STREQUAL arm)
  add_subdirectory(arm)
endif()
add_subdirectory(db)
add_subdirectory(dispatch)
add_subdirectory(tuner)
add_subdirectory(gguf)
add_subdirectory(fuzz)
add_subdirectory(hosts)
add_subdirectory(e2e)
add_subdirectory(install)
if(QTUNE_ARCH STREQUAL power)
  add_subdirectory(power)
endif()
