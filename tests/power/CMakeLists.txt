# The variant suite itself runs on this machine's CPU, or in a cross build on qemu's POWER10.
add_executable(test_power_choices test_choices.c)
target_link_libraries(test_power_choices PRIVATE qt_variants PkgConfig::CMOCKA)

if(CMAKE_CROSSCOMPILING)
  foreach(cpu power8 power9 power10)
    set(on_${cpu} ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu ${cpu})
    add_test(NAME power_choices_on_${cpu}
             COMMAND ${on_${cpu}} $<TARGET_FILE:test_power_choices> ${cpu})
  endforeach()
  foreach(cpu power8 power9)
    add_test(NAME power_variants_on_${cpu} COMMAND ${on_${cpu}} $<TARGET_FILE:test_variants>)
  endforeach()
else()
  add_test(NAME power_choices COMMAND test_power_choices)
endif()

# The rest reads optimized code.
if(QTUNE_SANITIZE)
  return()
endif()

set(check ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check_instructions.py)
find_program(QTUNE_GNU_OBJDUMP powerpc64le-linux-gnu-objdump objdump)
list(APPEND check --objdump ${QTUNE_GNU_OBJDUMP})
get_target_property(power10_sources qt_kernels POWER10_SOURCES)
add_test(NAME power_instructions COMMAND ${check} --power10 ${power10_sources} --libraries
  $<TARGET_FILE:qt_kernels> $<TARGET_FILE:qt_variants>
  $<TARGET_FILE:qt_dispatch>)

add_library(power_faults STATIC faulty.c)
add_test(NAME power_instructions_can_fail COMMAND ${check} --libraries $<TARGET_FILE:power_faults>)
set_tests_properties(power_instructions_can_fail PROPERTIES PASS_REGULAR_EXPRESSION
  "holds no xvi.*holds no p.lxvp.*unprimed accumulator.*flushes subnormals.*POWER8 lacks")

if(NOT CMAKE_CROSSCOMPILING)
  return()
endif()

add_subdirectory(../tools/loop_model loop_model)
add_test(NAME power_loop_model COMMAND ${Python3_EXECUTABLE}
  ${PROJECT_SOURCE_DIR}/tests/tools/loop_model/power.py ${PROJECT_BINARY_DIR} --format Q2_K)
set_tests_properties(power_loop_model PROPERTIES PASS_REGULAR_EXPRESSION
  "Q2_K . deep/mma/[^\n]*[0-9]\\.[0-9].*Q2_K . gemv/[^\n]*[0-9]\\.[0-9]")
