add_library(qt_test_gguf STATIC writer.c checks.c)
target_link_libraries(qt_test_gguf PUBLIC qt_gguf PkgConfig::CMOCKA)

foreach(suite models refusals limits)
  qtune_test(gguf_${suite} SOURCES ${suite}.c LIBRARIES qt_test_gguf)
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  qtune_test(gguf_inspect SOURCES inspect.c LIBRARIES qt_test_gguf PkgConfig::JANSSON)
  add_dependencies(test_gguf_inspect qtune)
  set_tests_properties(gguf_inspect PROPERTIES ENVIRONMENT "QTUNE=$<TARGET_FILE:qtune>")
endif()
