# The test builds it against the installed library; here it meets the warnings and the linter.
add_library(qt_example OBJECT ${PROJECT_SOURCE_DIR}/docs/example/multiply.c)
target_include_directories(qt_example PRIVATE ${PROJECT_SOURCE_DIR}/dispatch)

if(NOT QTUNE_PLAIN_BUILD)
  return()
endif()

# With this build's options, a copy of the sources finds every object in ccache.
file(CONFIGURE OUTPUT options.cmake CONTENT [[
set(CMAKE_BUILD_TYPE "@CMAKE_BUILD_TYPE@" CACHE STRING "")
set(CMAKE_C_COMPILER "@CMAKE_C_COMPILER@" CACHE STRING "")
set(CMAKE_C_COMPILER_LAUNCHER "@CMAKE_C_COMPILER_LAUNCHER@" CACHE STRING "")
set(QTUNE_WERROR "@QTUNE_WERROR@" CACHE BOOL "")
]] @ONLY)

set(environment QTUNE=$<TARGET_FILE:qtune> PYTHONDONTWRITEBYTECODE=1
    BUILD_OPTIONS=${CMAKE_CURRENT_BINARY_DIR}/options.cmake)
foreach(suite install manual)
  add_test(NAME ${suite} COMMAND ${Python3_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
  set_tests_properties(${suite} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()
