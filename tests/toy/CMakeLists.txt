# A qtune and a hook whose table of operations has one more row.
if(NOT QTUNE_PLAIN_BUILD)
  return()
endif()

set(table ${PROJECT_SOURCE_DIR}/variants/operations.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} rows)
string(REPLACE "/* end of the table */" "X(toy)" rows "${rows}")
file(CONFIGURE OUTPUT variants/operations.h CONTENT "${rows}" @ONLY)

# The files that read the table are compiled again, and come first in the link. Each binary drops
# the other's adapter.
set(shared toy.c ${PROJECT_SOURCE_DIR}/variants/operations.c)
add_executable(qtune_toy ${shared} ${PROJECT_SOURCE_DIR}/tuner/operations/table.c
               ${PROJECT_SOURCE_DIR}/tuner/main.c)
target_link_libraries(qtune_toy PRIVATE qt_tuner)
add_library(qt_toy_table OBJECT ${PROJECT_SOURCE_DIR}/dispatch/ggml/operations/table.c)
qtune_add_hook(qtune_hook_toy ${CMAKE_CURRENT_BINARY_DIR} ${shared} $<TARGET_OBJECTS:qt_toy_table>)
target_link_options(qtune_hook_toy BEFORE PRIVATE $<TARGET_OBJECTS:qt_toy_table>)
foreach(target qtune_toy qtune_hook_toy qt_toy_table)
  target_include_directories(${target} BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
  target_link_options(${target} PRIVATE LINKER:--gc-sections,--allow-multiple-definition)
endforeach()

add_test(NAME toy_operation COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider
         ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(toy_operation PROPERTIES TIMEOUT 900 ENVIRONMENT
  "QTUNE_TEST_BUILD=${PROJECT_BINARY_DIR};QTUNE_TEST_GGML_DIR=${QTUNE_TEST_GGML_DIR}")
