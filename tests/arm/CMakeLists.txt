# A native build runs the variant suite on its own CPU. A cross build has run it on qemu's `max`,
# with 512-bit SVE, and goes through the other CPU models here.
if(NOT CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(test_cpu_model test_cpu_model.c)
target_link_libraries(test_cpu_model PRIVATE qt_variants PkgConfig::CMOCKA)

# Runs the variants that match `pattern`, and checks that the model lists just the given engines.
function(test_on name cpu pattern sve_bits)
  add_test(NAME arm_${name}_listing COMMAND test_cpu_model ${sve_bits} ${ARGN})
  add_test(NAME arm_${name}_variants COMMAND test_variants ${pattern})
  set_tests_properties(arm_${name}_listing arm_${name}_variants PROPERTIES
                       ENVIRONMENT QEMU_CPU=${cpu} TIMEOUT 900)
endfunction()

test_on(a72 cortex-a72 * 0 neon)
test_on(n1 neoverse-n1 * 0 sdot neon)
test_on(a64fx a64fx deep/sve/* 512 sve neon)
# Only the SVE kernels depend on the vector length. At 384 bits they use part of each vector.
foreach(bits 128 256 384)
  math(EXPR bytes "${bits} / 8")
  test_on(sve${bits} max,sve-default-vector-length=${bytes} */sve* ${bits}
          i8mm neon sdot sve sve-i8mm)
endforeach()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME arm_tuning COMMAND ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider
         ${CMAKE_CURRENT_SOURCE_DIR}/test_tuning.py)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR | emulator)
set_tests_properties(arm_tuning PROPERTIES
                     ENVIRONMENT "QTUNE_COMMAND=${emulator}|$<TARGET_FILE:qtune>" TIMEOUT 900)

if(NOT QTUNE_SANITIZE)
  add_subdirectory(../tools/loop_model loop_model)
  add_test(NAME arm_loop_model COMMAND ${Python3_EXECUTABLE}
    ${PROJECT_SOURCE_DIR}/tests/tools/loop_model/arm.py ${PROJECT_BINARY_DIR}
    --format Q3_K --cpu n1 v2 --variant deep/sdot/4x12 deep/i8mm/8x6 gemv)
  set_tests_properties(arm_loop_model PROPERTIES PASS_REGULAR_EXPRESSION
    "Q3_K . deep/sdot/4x12 . [0-9].*Q3_K . deep/i8mm/8x6 . [0-9].*Q3_K . gemv/sdot/16x1 . [0-9]")

  # The variant suite alone under UBSan: the whole preset aarch64-ubsan takes too long for CI.
  add_test(NAME arm_ubsan COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/ubsan
    --build-generator ${CMAKE_GENERATOR} --build-target test_variants --build-noclean
    --build-options --toolchain ${CMAKE_TOOLCHAIN_FILE} -DQTUNE_CROSS=aarch64
      -DQTUNE_SANITIZE=undefined -DQTUNE_WERROR=${QTUNE_WERROR}
      -DCMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER}
    --test-command ${CMAKE_CROSSCOMPILING_EMULATOR} tests/kernels/test_variants)
  set_tests_properties(arm_ubsan PROPERTIES TIMEOUT 900)
endif()
