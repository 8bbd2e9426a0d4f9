qtune_test(scaling SOURCES test_scaling.c LIBRARIES kernel_harness)
if(TARGET x86_model)
  qtune_test(modelled_scaling SOURCES test_scaling.c LIBRARIES x86_model kernel_harness)
endif()
