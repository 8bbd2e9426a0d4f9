# What every cross build runs under qemu, beside the suites that it shares with a native one.
add_executable(dispatch_once dispatch_once.c)
target_link_libraries(dispatch_once PRIVATE qt_public)
target_link_options(dispatch_once PRIVATE LINKER:--wrap=qt_matmul_drive)

list(JOIN CMAKE_CROSSCOMPILING_EMULATOR | emulator)
add_test(NAME cross_tuning COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
         ${CMAKE_CURRENT_SOURCE_DIR}/test_tuning.py)
set_tests_properties(cross_tuning PROPERTIES TIMEOUT 900 ENVIRONMENT
  "QTUNE_TEST_EMULATOR=${emulator};QTUNE_TEST_BUILD=${PROJECT_BINARY_DIR}")

# The vector variants alone under UBSan: a whole preset such as aarch64-ubsan is too slow for CI.
if(NOT QTUNE_SANITIZE AND NOT QTUNE_ARCH STREQUAL x86)
  add_test(NAME cross_ubsan COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/ubsan
    --build-generator ${CMAKE_GENERATOR} --build-target test_variants --build-noclean
    --build-options --toolchain ${CMAKE_TOOLCHAIN_FILE} -DQTUNE_CROSS=${QTUNE_CROSS}
      -DQTUNE_SANITIZE=undefined -DQTUNE_WERROR=${QTUNE_WERROR}
      -DCMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER}
      -DPython3_EXECUTABLE=${Python3_EXECUTABLE}
    --test-command ${CMAKE_CROSSCOMPILING_EMULATOR} tests/kernels/test_variants "!(*/portable/*)")
  set_tests_properties(cross_ubsan PROPERTIES TIMEOUT 900 COST 1000) # the longest first
endif()
