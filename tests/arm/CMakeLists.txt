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

if(NOT QTUNE_SANITIZE)
  add_subdirectory(../tools/loop_model loop_model)
  add_test(NAME arm_loop_model COMMAND ${Python3_EXECUTABLE}
    ${PROJECT_SOURCE_DIR}/tests/tools/loop_model/arm.py ${PROJECT_BINARY_DIR}
    --format Q3_K --cpu n1 v2 --variant deep/sdot/4x12 deep/i8mm/8x6 gemv)
  set_tests_properties(arm_loop_model PROPERTIES PASS_REGULAR_EXPRESSION
    "Q3_K . deep/sdot/4x12 . [0-9].*Q3_K . deep/i8mm/8x6 . [0-9].*Q3_K . gemv/sdot/16x1 . [0-9]")
endif()
