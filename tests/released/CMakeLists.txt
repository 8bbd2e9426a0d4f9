# What version 0.1.0 promised. include/, samples/ and variants/ were taken from it, and never change.
qtune_test(released_variants SOURCES test_variants.c LIBRARIES qt_variants)
target_compile_definitions(test_released_variants PRIVATE
  QT_RELEASED_VARIANTS="tests/released/variants/${QTUNE_ARCH}.inc")

qtune_test(released_library SOURCES test_library.c LIBRARIES qtune_shared Threads::Threads)

if(NOT QTUNE_PLAIN_BUILD)
  return()
endif()

set(environment QTUNE_BUILD=${PROJECT_BINARY_DIR} QTUNE_TEST_GGML_DIR=${QTUNE_TEST_GGML_DIR}
                PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools)
add_test(NAME released_commands COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs
         -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_commands.py)
set_tests_properties(released_commands PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
