qtune_test(validate_agreement SOURCES test_agreement.c ../../tuner/validate/agreement.c LIBRARIES m)

if(NOT QTUNE_PLAIN_BUILD)
  return()
endif()

foreach(suite gpt2 validate)
  add_test(NAME e2e_${suite} COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
  set_tests_properties(e2e_${suite} PROPERTIES TIMEOUT 1800 ENVIRONMENT
    "QT_TEST_QTUNE=$<TARGET_FILE:qtune>;QT_TEST_SABOTAGED_HOOK=$<TARGET_FILE:qtune_hook_sabotaged>")
endforeach()
# The longest test starts first.
set_tests_properties(e2e_gpt2 PROPERTIES COST 1000)
