add_library(kernel_harness STATIC extremes.c guarded.c harness.c selection.c)
target_link_libraries(kernel_harness PUBLIC qt_variants PkgConfig::CMOCKA)

add_executable(test_variants test_variants.c)
target_link_libraries(test_variants PRIVATE kernel_harness)
if(QTUNE_SANITIZE STREQUAL thread) # the other tests start no thread
  set(selection * * *threads*)
endif()
add_test(NAME variants COMMAND test_variants ${selection})
set_tests_properties(variants PROPERTIES TIMEOUT 900 COST 100)
add_test(NAME variants_with_no_test_selected COMMAND test_variants * * misspelt)
set_tests_properties(variants_with_no_test_selected PROPERTIES WILL_FAIL TRUE)

add_executable(test_floats test_floats.c)
target_link_libraries(test_floats PRIVATE kernel_harness)
add_test(NAME floats COMMAND test_floats ${selection})
set_tests_properties(floats PROPERTIES TIMEOUT 900)

qtune_test(registry SOURCES test_registry.c LIBRARIES kernel_harness)
qtune_test(unpack SOURCES test_unpack.c LIBRARIES qt_variants)
qtune_test(reference SOURCES test_reference.c LIBRARIES kernel_harness)

add_executable(test_driver test_driver.c routing.c)
target_link_libraries(test_driver PRIVATE kernel_harness)
if(CMAKE_CROSSCOMPILING) # only what depends on the kernels
  add_test(NAME driver_keys COMMAND test_driver * * kernels_with_one_key*)
  add_test(NAME driver_scratch COMMAND test_driver * * scratch*)
  add_test(NAME driver_bundles COMMAND test_driver * * columns_are_copied*)
else()
  add_test(NAME driver COMMAND test_driver)
  set_tests_properties(driver PROPERTIES TIMEOUT 900)
endif()

function(skipped_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo 'skipped: ${reason}'; exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

if(QTUNE_SANITIZE STREQUAL thread)
  return()
endif()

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

if(QTUNE_PLAIN_BUILD)
  add_executable(faulty_kernel_qtune ${PROJECT_SOURCE_DIR}/tuner/main.c faulty_variant.c)
  target_link_libraries(faulty_kernel_qtune PRIVATE qt_tuner)
  target_link_options(faulty_kernel_qtune PRIVATE LINKER:--wrap=qt_matmul_variant_at)
  add_test(NAME verify COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/test_verify.py)
  set_tests_properties(verify PROPERTIES TIMEOUT 900 ENVIRONMENT
                       "QTUNE=$<TARGET_FILE:qtune>;QTUNE_FAULTY=$<TARGET_FILE:faulty_kernel_qtune>")
endif()

if(NOT QTUNE_ARCH STREQUAL x86)
  return()
endif()

add_executable(test_x86_cpu test_x86_cpu.c)
target_link_libraries(test_x86_cpu PRIVATE kernel_harness)
set(qemu ${CMAKE_CROSSCOMPILING_EMULATOR})
if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME x86_cpu COMMAND test_x86_cpu)
  if(NOT QTUNE_PLAIN_BUILD)
    return()
  endif()
  find_program(QTUNE_QEMU_X86 qemu-x86_64)
  set(qemu ${QTUNE_QEMU_X86})
endif()
if(NOT qemu)
  skipped_test(x86_older_cpus "qemu-x86_64 is not installed")
  return()
endif()

# check=off: qemu would list the system features of these models that it does not emulate.
function(test_on cpu name program)
  add_test(NAME x86_${name}_on_${cpu}
           COMMAND ${qemu} -cpu ${cpu},check=off $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(x86_${name}_on_${cpu} PROPERTIES TIMEOUT 900)
endfunction()

test_on(Nehalem cpu test_x86_cpu portable)
test_on(SandyBridge cpu test_x86_cpu portable) # AVX without AVX2
test_on(Haswell cpu test_x86_cpu avx2)
# Only here would an AVX2 kernel that holds a newer instruction fail.
test_on(Haswell variants test_variants * * every_count*)
test_on(Haswell floats test_floats * * every_count*)
