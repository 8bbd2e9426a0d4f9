# The variant suite itself runs on this machine's CPU, or in a cross build on qemu's `max` with
# 512-bit SVE. Here it goes through other CPU models, on an Arm host too.
if(CMAKE_CROSSCOMPILING)
  set(qemu ${CMAKE_CROSSCOMPILING_EMULATOR})
elseif(QTUNE_PLAIN_BUILD)
  find_program(QTUNE_QEMU_AARCH64 qemu-aarch64)
  set(qemu ${QTUNE_QEMU_AARCH64})
else()
  return()
endif()

add_executable(test_cpu_model test_cpu_model.c)
target_link_libraries(test_cpu_model PRIVATE qt_variants PkgConfig::CMOCKA)

if(NOT qemu)
  skipped_test(arm_cpu_models "qemu-aarch64 is not installed")
  return()
endif()

# Checks that the CPU lists just the ENGINES, and runs what SELECT says of the variant suite.
function(test_on name cpu sve_bits)
  cmake_parse_arguments(ARG "" "" "ENGINES;SELECT" ${ARGN})
  add_test(NAME arm_${name}_listing
           COMMAND ${qemu} -cpu ${cpu} $<TARGET_FILE:test_cpu_model> ${sve_bits} ${ARG_ENGINES})
  if(NOT sve_bits OR sve_bits EQUAL 128) # the float kernels use no SVE
    add_test(NAME arm_${name}_floats
             COMMAND ${qemu} -cpu ${cpu} $<TARGET_FILE:test_floats> * * every_count*)
  endif()
  if(ARG_SELECT)
    add_test(NAME arm_${name}_variants
             COMMAND ${qemu} -cpu ${cpu} $<TARGET_FILE:test_variants> ${ARG_SELECT})
    set_tests_properties(arm_${name}_variants PROPERTIES
                         TIMEOUT 900 FAIL_REGULAR_EXPRESSION "Running 0 test")
  endif()
endfunction()

test_on(a72 cortex-a72 0 ENGINES neon SELECT *)
test_on(n1 neoverse-n1 0 ENGINES sdot neon SELECT *)
# SVE without NEON's SDOT. One test that calls every kernel finds an instruction that it lacks.
test_on(a64fx a64fx 512 ENGINES sve neon SELECT */sve/* * every_count*)

# Only the SVE kernels depend on the vector length. At 384 bits they use part of each vector.
set(at_128 */sve*)
set(at_256 */sve*)
set(at_384 */sve* * every_count*)
if(NOT CMAKE_CROSSCOMPILING)
  set(at_512 "*/@(sdot|i8mm|sve*)/*") # all that this machine may lack
endif()
foreach(bits 128 256 384 512)
  math(EXPR bytes "${bits} / 8")
  test_on(sve${bits} max,sve-default-vector-length=${bytes} ${bits}
          ENGINES i8mm bf16 neon sdot sve sve-i8mm SELECT ${at_${bits}})
endforeach()

if(CMAKE_CROSSCOMPILING AND NOT QTUNE_SANITIZE)
  add_subdirectory(../tools/loop_model loop_model)
  add_test(NAME arm_loop_model COMMAND ${Python3_EXECUTABLE} -B
    ${PROJECT_SOURCE_DIR}/tests/tools/loop_model/arm.py ${PROJECT_BINARY_DIR}
    --format Q3_K --cpu n1 v2 --variant deep/sdot/4x12 deep/i8mm/8x6 gemv)
  set_tests_properties(arm_loop_model PROPERTIES PASS_REGULAR_EXPRESSION
    "Q3_K . deep/sdot/4x12 . [0-9].*Q3_K . deep/i8mm/8x6 . [0-9].*Q3_K . gemv/sdot/16x1 . [0-9]"
    FAIL_REGULAR_EXPRESSION "Below target")
endif()
