# x86_model has every kernel that needs more than AVX2, built again for AVX2 on models of the later
# instructions. A program that links it before qt_kernels sees a CPU that has them all.
get_target_property(sources qt_kernels SOURCES)
add_library(x86_model OBJECT machine.c tiles.c)
foreach(source ${sources})
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/kernels)
  get_source_file_property(flags ${source} TARGET_DIRECTORY qt_kernels COMPILE_OPTIONS)
  # The macros that each such flag would have defined: -mavx512bw gives __AVX512BW__.
  list(FILTER flags INCLUDE REGEX "^-m(avx512|avxvnni|gfni)")
  if(flags)
    string(TOUPPER "${flags}" macros)
    list(TRANSFORM macros REPLACE "^-M(.+)$" "__\\1__")
    target_sources(x86_model PRIVATE ${source})
    set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS "${macros}")
  endif()
endforeach()
target_compile_definitions(x86_model PRIVATE QT_MODELLED)
target_compile_options(x86_model PRIVATE
  -mno-avx512f -mno-avxvnni -mno-gfni -mavx2 -mfma -mf16c -Wno-psabi -fno-strict-aliasing)
set_source_files_properties(tiles.c PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(x86_model BEFORE PRIVATE include)
target_link_options(x86_model INTERFACE
  LINKER:--wrap=qt_read_amx_report,--wrap=qt_cpu_features,--wrap=syscall)

# modelled_suite(NAME SOURCES...) builds test_modelled_NAME, a suite of the matrix product.
function(modelled_suite name)
  add_executable(test_modelled_${name} ${ARGN})
  target_link_libraries(test_modelled_${name} PRIVATE x86_model kernel_harness)
endfunction()

modelled_suite(variants ../kernels/test_variants.c)
modelled_suite(driver ../kernels/test_driver.c ../kernels/routing.c)
modelled_suite(registry ../kernels/test_registry.c)
modelled_suite(floats ../kernels/test_floats.c)
foreach(suite variants driver floats)
  add_test(NAME modelled_${suite} COMMAND test_modelled_${suite} "*/@(avx512*|avxvnni|amx)/*")
endforeach()
add_test(NAME modelled_registry COMMAND test_modelled_registry)

# These bits were recorded on a CPU that has the instructions, so they test the model as well.
modelled_suite(released ../released/test_variants.c)
target_compile_definitions(test_modelled_released PRIVATE
  QT_RELEASED_VARIANTS="tests/released/variants/x86.inc")
add_test(NAME modelled_released COMMAND test_modelled_released)
