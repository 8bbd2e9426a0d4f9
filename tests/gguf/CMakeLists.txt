if(QTUNE_SANITIZE MATCHES thread) # the reader has no threads
  return()
endif()

add_library(qt_test_gguf STATIC writer.c checks.c)
target_link_libraries(qt_test_gguf PUBLIC qt_gguf PkgConfig::CMOCKA)

foreach(suite models refusals)
  qtune_test(gguf_${suite} SOURCES ${suite}.c LIBRARIES qt_test_gguf)
endforeach()

function(test_command suite)
  qtune_test(gguf_${suite} SOURCES ${suite}.c command.c LIBRARIES qt_test_gguf PkgConfig::JANSSON)
  add_dependencies(test_gguf_${suite} qtune)
  set_tests_properties(gguf_${suite} PROPERTIES ENVIRONMENT "QTUNE=$<TARGET_FILE:qtune>")
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  qtune_test(gguf_limits SOURCES limits.c LIBRARIES qt_test_gguf) # the same on any architecture
  test_command(inspect)
endif()
if(QTUNE_PLAIN_BUILD)
  test_command(tuning)
endif()
