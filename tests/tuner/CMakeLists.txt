qtune_test(tuner_choice SOURCES choice.c LIBRARIES qt_dispatch)
qtune_test(tuner_sampling SOURCES sampling.c LIBRARIES qt_measure)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

qtune_test(tuner_race SOURCES race.c LIBRARIES qt_measure)
qtune_test(tuner_pool SOURCES pool.c LIBRARIES qt_measure)

# The rest runs the command beside a libggml, which ThreadSanitizer cannot see into.
if(QTUNE_SANITIZE MATCHES thread)
  return()
endif()

add_executable(qtune_simulated ${PROJECT_SOURCE_DIR}/tuner/main.c simulated.c)
target_link_options(qtune_simulated PRIVATE LINKER:--wrap=clock_gettime,--wrap=qt_worker_ask
                    LINKER:--wrap=qt_find_llama_bench,--wrap=qt_run_llama_bench,--wrap=qt_harness_open)
file(CREATE_LINK ../../libqtune-ggml.so ${CMAKE_CURRENT_BINARY_DIR}/libqtune-ggml.so SYMBOLIC)
add_executable(qtune_with_faults ${PROJECT_SOURCE_DIR}/tuner/main.c faulty.c)
target_link_options(qtune_with_faults PRIVATE LINKER:--wrap=qt_matmul_drive)
target_link_libraries(qtune_simulated PRIVATE qt_tuner)
target_link_libraries(qtune_with_faults PRIVATE qt_tuner)

set(environment QTUNE_BUILD=${PROJECT_BINARY_DIR} QTUNE_TEST_GGML_DIR=${QTUNE_TEST_GGML_DIR}
                PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools PYTHONDONTWRITEBYTECODE=1)
set(suites simulated verdict command)
if(QTUNE_PLAIN_BUILD)
  list(APPEND suites memory whole_model)
endif()
if(QTUNE_SANITIZE) # one test of each kind
  set(selection_command -k "candidate or experts or CRASH or real_ggml or usage")
  set(selection_verdict -k "loses or budget or scaling")
endif()
foreach(suite IN LISTS suites)
  add_test(NAME tuner_${suite} COMMAND ${Python3_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py ${selection_${suite}})
  set_tests_properties(tuner_${suite} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()
