# Nothing here has a second thread.
if(QTUNE_SANITIZE MATCHES thread)
  return()
endif()

add_library(qt_test_db STATIC files.c)
target_link_libraries(qt_test_db PUBLIC qt_dispatch qt_test_child)
target_compile_definitions(qt_test_db PUBLIC QT_VERSION_1="${CMAKE_CURRENT_SOURCE_DIR}/version1.db")

foreach(suite schema topology)
  qtune_test(db_${suite} SOURCES test_${suite}.c LIBRARIES qt_test_db)
endforeach()
if(CMAKE_CROSSCOMPILING)
  return()
endif()

foreach(suite merge resources)
  qtune_test(db_${suite} SOURCES test_${suite}.c LIBRARIES qt_test_db)
endforeach()
qtune_test(db_durability SOURCES test_durability.c mishap.c LIBRARIES qt_test_db)

# With its own loader, whose system-wide file lies in the scratch folder.
qtune_test(db_planner SOURCES test_planner.c ${PROJECT_SOURCE_DIR}/dispatch/plan/load.c
           LIBRARIES qt_test_db)
target_compile_definitions(test_db_planner PRIVATE QT_DB_SYSTEM_PATH="system.db")
foreach(function malloc calloc realloc reallocarray pthread_mutex_lock pthread_rwlock_rdlock
                 pthread_once)
  target_link_options(test_db_planner PRIVATE LINKER:--wrap=${function})
endforeach()

add_executable(db_load_time load_time.c)
target_link_libraries(db_load_time PRIVATE qt_test_db)

# A thousand commits would wait for a busy disk, and no test here cuts the power.
if(IS_DIRECTORY /dev/shm)
  set(in_memory TMPDIR=/dev/shm)
endif()
set_tests_properties(db_durability db_merge db_planner PROPERTIES ENVIRONMENT "${in_memory}")

# The commands run in the plain build, where the hook can be preloaded, and under AddressSanitizer.
if(NOT (QTUNE_PLAIN_BUILD OR QTUNE_SANITIZE MATCHES address))
  return()
endif()
add_executable(db_notice notice.c)
target_link_libraries(db_notice PRIVATE qtune_static)
set(hooked ${PROJECT_BINARY_DIR}/tests/dispatch/ggml_program)
set(programs TEST_QTUNE=$<TARGET_FILE:qtune> TEST_NOTICE=$<TARGET_FILE:db_notice>
    $<$<TARGET_EXISTS:ggml_program>:TEST_GGML_PROGRAM=${hooked}>)
if(QTUNE_SANITIZE)
  set(selection -k "not absurd") # 150 processes, and the fuzzer tries such rows
endif()
add_test(NAME db_commands COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
         -o tmp_path_retention_policy=none ${selection} ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(db_commands PROPERTIES ENVIRONMENT "${programs};${in_memory}" TIMEOUT 900)
