if(QTUNE_SANITIZE)
  return()
endif()

list(JOIN QTUNE_HASHABLE_CODE " " flags)
set(tools TEST_CMAKE=${CMAKE_COMMAND} TEST_LINKER=${CMAKE_LINKER} TEST_OBJCOPY=${CMAKE_OBJCOPY}
          "TEST_COMPILER=${CMAKE_C_COMPILER} -O2 -fPIC -fvisibility=hidden ${flags}")
add_test(NAME revisions COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
         ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(revisions PROPERTIES TIMEOUT 900 ENVIRONMENT "${tools}")
