add_test(NAME amx_variants_can_fail COMMAND test_modelled_variants */amx/* Q8_0 one_hot*)
set_tests_properties(amx_variants_can_fail PROPERTIES
  ENVIRONMENT AMX_MODEL=wrong PASS_REGULAR_EXPRESSION "amx/[^\n]* on Q8_0.*row 0 of column 0")

# Each suite is built twice: on the model, and with the real instructions for a CPU that has them.
# A sandbox may list AMX and still withhold the tiles, so Linux is asked for them.
file(STRINGS /proc/cpuinfo cpu_flags REGEX ^flags LIMIT_COUNT 1)
include(CheckCSourceRuns)
unset(QTUNE_AMX_IS_GRANTED CACHE)
check_c_source_runs([[
#include <sys/syscall.h>
long syscall(long number, ...);
enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
int main(void) { return syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA) != 0; }
]] QTUNE_AMX_IS_GRANTED)
foreach(suite instructions process)
  modelled_suite(amx_${suite} test_${suite}.c)
  target_include_directories(test_modelled_amx_${suite} BEFORE PRIVATE ../x86_model/include)
  add_test(NAME amx_${suite} COMMAND test_modelled_amx_${suite})
  add_executable(test_amx_${suite} test_${suite}.c)
  target_link_libraries(test_amx_${suite} PRIVATE kernel_harness)
  if(cpu_flags MATCHES amx_int8 AND QTUNE_AMX_IS_GRANTED)
    add_test(NAME amx_real_${suite} COMMAND test_amx_${suite})
  endif()
endforeach()

modelled_suite(amx_dispatch test_dispatch.c)
target_link_libraries(test_modelled_amx_dispatch PRIVATE qt_dispatch)
add_test(NAME amx_dispatch COMMAND test_modelled_amx_dispatch)

add_executable(modelled_qtune ${PROJECT_SOURCE_DIR}/tuner/main.c)
target_link_libraries(modelled_qtune PRIVATE x86_model qt_tuner)
qtune_add_hook(modelled_hook ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(modelled_hook PRIVATE x86_model)
set(tests ${PROJECT_SOURCE_DIR}/tests)
set(variables QTUNE_TEST_BUILD=${PROJECT_BINARY_DIR} QTUNE_TEST_GGML_DIR=${QTUNE_TEST_GGML_DIR}
              PYTHONPATH=${tests}/tools:${tests}/hosts)
add_test(NAME amx_commands COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider
         ${CMAKE_CURRENT_SOURCE_DIR}/test_commands.py)
set_tests_properties(amx_commands PROPERTIES TIMEOUT 900 ENVIRONMENT "${variables}")

add_subdirectory(../tools/loop_model loop_model)
find_program(QTUNE_LLVM_OBJDUMP llvm-objdump-19)
if(QTUNE_LLVM_OBJDUMP)
  add_test(NAME amx_loop_model COMMAND ${Python3_EXECUTABLE} -B ${tests}/tools/loop_model/amx.py
           ${PROJECT_BINARY_DIR} --format Q4_K Q4_0)
endif()
