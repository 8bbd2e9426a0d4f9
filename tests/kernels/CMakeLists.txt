add_library(kernel_harness STATIC extremes.c guarded.c harness.c selection.c)
target_link_libraries(kernel_harness PUBLIC qt_variants PkgConfig::CMOCKA)

qtune_test(variants SOURCES test_variants.c LIBRARIES kernel_harness)
qtune_test(driver SOURCES test_driver.c routing.c LIBRARIES kernel_harness)
qtune_test(registry SOURCES test_registry.c LIBRARIES kernel_harness)
qtune_test(reference SOURCES test_reference.c LIBRARIES kernel_harness)

function(skipped_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo 'skipped: ${reason}'; exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# Its own copy of the grids is writable, so that it can corrupt them.
set(grids ${PROJECT_SOURCE_DIR}/kernels/formats/grids.c)
set_source_files_properties(${grids} PROPERTIES COMPILE_DEFINITIONS const=)
add_executable(test_decoders test_decoders.c ${grids})
target_link_libraries(test_decoders PRIVATE qt_variants PkgConfig::CMOCKA ${CMAKE_DL_LIBS})

set(ggml_base ${QTUNE_TEST_GGML_DIR}/libggml-base.so)
if(CMAKE_CROSSCOMPILING)
  add_test(NAME decoders COMMAND test_decoders)
elseif(EXISTS ${ggml_base})
  add_test(NAME decoders COMMAND test_decoders ${ggml_base})
  add_test(NAME grids_are_as_generated COMMAND sh -c [["$0" "$1" "$2" | diff - "$3"]]
    ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/tools/generate_grids.py ${ggml_base} ${grids})
else()
  add_test(NAME decoders COMMAND test_decoders)
  skipped_test(decoders_against_ggml "QTUNE_TEST_GGML_DIR names no folder with a libggml")
endif()
