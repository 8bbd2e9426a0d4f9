add_library(attention_scenes STATIC scene.c ../kernels/guarded.c)
target_link_libraries(attention_scenes PUBLIC qt_variants PkgConfig::CMOCKA)

add_library(attention_suite OBJECT test_variants.c)
target_link_libraries(attention_suite PUBLIC attention_scenes)
add_executable(test_attention)
target_link_libraries(test_attention PRIVATE attention_suite)
if(QTUNE_SANITIZE STREQUAL thread)
  set(selection * threads*)
endif()
add_test(NAME attention COMMAND test_attention ${selection})
set_tests_properties(attention PROPERTIES TIMEOUT 900)

if(TARGET x86_model)
  add_executable(test_modelled_attention)
  target_link_libraries(test_modelled_attention PRIVATE x86_model attention_suite)
  add_test(NAME modelled_attention COMMAND test_modelled_attention "*/@(avx512*|avxvnni|amx)/*")
endif()

if(QTUNE_SANITIZE STREQUAL thread)
  return()
endif()
qtune_test(attention_operation SOURCES test_operation.c LIBRARIES attention_scenes)

# The oldest CPU of an instruction set finds an instruction that its kernels should not hold.
if(CMAKE_CROSSCOMPILING AND NOT QTUNE_SANITIZE)
  set(oldest_arm cortex-a72)
  set(oldest_power power9)
  set(oldest_x86 Haswell,check=off)
  add_test(NAME attention_on_an_old_cpu COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR}
           -cpu ${oldest_${QTUNE_ARCH}} $<TARGET_FILE:test_attention> "*/@(neon|vsx|avx2)/*" every_pair*)
endif()

if(QTUNE_PLAIN_BUILD)
  add_executable(test_attention_against_ggml test_against_ggml.c)
  target_link_libraries(test_attention_against_ggml PRIVATE attention_scenes ${CMAKE_DL_LIBS})
  if(EXISTS ${QTUNE_TEST_GGML_DIR}/libggml-cpu.so)
    add_test(NAME attention_against_ggml
             COMMAND test_attention_against_ggml ${QTUNE_TEST_GGML_DIR}/libggml-cpu.so)
  else()
    skipped_test(attention_against_ggml "QTUNE_TEST_GGML_DIR names no folder with a libggml")
  endif()
endif()
