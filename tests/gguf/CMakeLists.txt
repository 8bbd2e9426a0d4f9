add_library(qt_test_gguf STATIC writer.c checks.c)
target_link_libraries(qt_test_gguf PUBLIC qt_gguf PkgConfig::CMOCKA)

foreach(suite models refusals limits)
  qtune_test(gguf_${suite} SOURCES ${suite}.c LIBRARIES qt_test_gguf)
endforeach()
