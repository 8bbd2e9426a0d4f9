add_library(kernel_harness STATIC harness.c extremes.c)
target_link_libraries(kernel_harness PUBLIC qt_variants PkgConfig::CMOCKA)

qtune_test(variants SOURCES test_variants.c LIBRARIES kernel_harness)
