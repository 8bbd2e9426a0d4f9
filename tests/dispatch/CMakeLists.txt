set(QTUNE_TEST_GGML_DIR "" CACHE PATH "The folder of a libggml-base.so to test with")

qtune_add_hook(qtune_hook_sabotaged ${CMAKE_CURRENT_BINARY_DIR}/sabotaged sabotage.c)
target_link_options(qtune_hook_sabotaged PRIVATE LINKER:--wrap=qt_plan_lookup)

add_library(qt_test_child STATIC child.c)
target_link_libraries(qt_test_child PUBLIC PkgConfig::CMOCKA PkgConfig::HOOK_JANSSON)

add_library(qt_test_shortage OBJECT shortage.c)
foreach(function malloc calloc realloc reallocarray aligned_alloc posix_memalign mmap)
  target_link_options(qt_test_shortage INTERFACE LINKER:--wrap=${function})
endforeach()

qtune_test(dispatch_library SOURCES test_library.c
           LIBRARIES qt_test_child qt_test_shortage qtune_static qt_variants)
qtune_test(dispatch_attend SOURCES test_attend.c LIBRARIES qt_test_child qtune_static qt_variants)
qtune_test(dispatch_packs SOURCES test_packs.c LIBRARIES qt_test_child qt_dispatch)
target_compile_definitions(test_dispatch_packs PRIVATE QT_EMULATED=$<BOOL:${CMAKE_CROSSCOMPILING}>)

function(test_symbols target exports never_calls)
  add_test(NAME dispatch_symbols_${target} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
    -DLIBRARY=$<TARGET_FILE:${target}> -DEXPORTS=${exports} -DNEVER_CALLS=${never_calls}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake)
endfunction()

if(NOT QTUNE_SANITIZE)
  set(ends "abort|_?exit|__assert_fail")
  set(prints "stdout|stderr|(__)?v?printf(_chk)?|puts|perror")
  test_symbols(qtune_shared "qtune_[a-z_]+" "${ends}|${prints}")
  test_symbols(qtune_static "qtune_[a-z_]+" "${ends}|${prints}")
  test_symbols(qtune_hook "ggml_backend_[a-z0-9_]+|ggml_graph_compute"
               "${ends}|stdout|(ggml|hwloc|json|sqlite3)_.*")
  test_symbols(qtune_hook_static "__wrap_ggml_backend_[a-z0-9_]+" "${ends}|stdout")
endif()

# The rest needs a ggml for the target. A build with loadable backends has a CPU backend for each
# instruction set; the plainest runs anywhere.
set(ggml_base ${QTUNE_TEST_GGML_DIR}/libggml-base.so)
set(ggml_cpu "")
foreach(folder IN ITEMS "" /ggml /../bin)
  foreach(variant IN ITEMS "" -x64 -armv8.0_1 -power0)
    if(NOT ggml_cpu AND EXISTS ${QTUNE_TEST_GGML_DIR}${folder}/libggml-cpu${variant}.so)
      set(ggml_cpu ${QTUNE_TEST_GGML_DIR}${folder}/libggml-cpu${variant}.so)
    endif()
  endforeach()
endforeach()

set(elf_machine_x86 3e00)
set(elf_machine_arm b700)
set(elf_machine_power 1500)
if(ggml_cpu AND EXISTS ${ggml_base})
  file(READ ${ggml_base} machine OFFSET 18 LIMIT 2 HEX)
endif()
if(NOT "${machine}" STREQUAL "${elf_machine_${QTUNE_ARCH}}")
  if(NOT CMAKE_CROSSCOMPILING)
    add_test(NAME dispatch_hook COMMAND sh -c
             "echo 'skipped: QTUNE_TEST_GGML_DIR names no folder with a libggml'; exit 77")
    set_tests_properties(dispatch_hook PROPERTIES SKIP_RETURN_CODE 77)
  endif()
  return()
endif()

# Linked ahead of ggml, the hook stands where preloading would put it, under qemu and sanitizers too.
add_link_options(LINKER:--no-as-needed LINKER:--allow-shlib-undefined)
if(QTUNE_SANITIZE MATCHES thread)
  file(STRINGS ${ggml_cpu} uses_openmp REGEX ^GOMP_parallel$ LIMIT_COUNT 1)
  if(uses_openmp)
    add_library(qt_test_openmp SHARED visible_openmp.c)
    link_libraries(qt_test_openmp)
  else()
    message(WARNING "This ggml lacks GNU OpenMP, so the hook's ThreadSanitizer tests run one thread")
    add_compile_definitions(QT_TEST_ONE_THREAD)
  endif()
endif()
# As flags: CMake would warn that a conda folder hides the system's hwloc, as it does for llama.cpp.
set(ggml -Wl,${ggml_cpu} -Wl,${ggml_base})
cmake_path(GET ggml_cpu PARENT_PATH cpu_folder)
list(APPEND CMAKE_BUILD_RPATH ${QTUNE_TEST_GGML_DIR} ${cpu_folder})

add_library(qt_test_rig OBJECT rig.c)
target_link_libraries(qt_test_rig PUBLIC qt_variants ${CMAKE_DL_LIBS})
set(rig qt_test_child qt_test_rig)

qtune_test(dispatch_attention SOURCES test_attention.c LIBRARIES ${rig} qtune_hook ${ggml})
qtune_test(dispatch_blocks SOURCES test_blocks.c LIBRARIES ${rig} qtune_hook ${ggml})
qtune_test(dispatch_scaling SOURCES test_scaling.c LIBRARIES ${rig} qtune_hook ${ggml})
qtune_test(dispatch_products SOURCES test_products.c LIBRARIES ${rig} qtune_hook ${ggml})
qtune_test(dispatch_first_graph SOURCES test_first_graph.c
           LIBRARIES ${rig} qt_dispatch qtune_hook ${ggml})
qtune_test(dispatch_forks SOURCES test_forks.c LIBRARIES ${rig} qtune_hook ${ggml} Threads::Threads)
add_library(qt_test_newer_writes SHARED newer_writes.c)
qtune_test(dispatch_lifetime SOURCES test_lifetime.c
           LIBRARIES ${rig} qtune_hook ${ggml} qt_test_newer_writes)
# Linked with --wrap, the hook sees none of ggml's calls to itself.
qtune_test(dispatch_lifetime_wrapped SOURCES test_lifetime.c
           LIBRARIES ${rig} qtune_hook_static ${ggml} qt_test_newer_writes)
qtune_test(dispatch_wrapped SOURCES test_wrapped.c
           LIBRARIES ${rig} qt_test_shortage qtune_hook_static ${ggml})

add_library(qt_test_worker SHARED worker_library.c)
qtune_test(dispatch_erasure SOURCES test_erasure.c
           LIBRARIES ${rig} qtune_hook qt_test_worker ${ggml})

add_library(qt_test_disguise SHARED disguise.c)
qtune_test(dispatch_hosts SOURCES test_hosts.c
           LIBRARIES ${rig} qt_ggml_binding qt_dispatch qtune_hook qt_test_disguise ${ggml})
qtune_test(dispatch_recurrent SOURCES test_recurrent.c
           LIBRARIES ${rig} qtune_hook qt_test_disguise ${ggml})
qtune_test(dispatch_originals SOURCES test_originals.c
           LIBRARIES ${rig} qtune_hook qt_test_disguise ${ggml})
# A forked child starts a thread to watch its leases.
set_tests_properties(dispatch_originals PROPERTIES ENVIRONMENT TSAN_OPTIONS=die_after_fork=0)
if(EXISTS ${QTUNE_TEST_GGML_DIR}/libggml-blas.so)
  target_link_libraries(test_dispatch_hosts PRIVATE -Wl,${QTUNE_TEST_GGML_DIR}/libggml-blas.so)
  target_compile_definitions(test_dispatch_hosts PRIVATE QT_TEST_BLAS)
  set_tests_properties(dispatch_hosts PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
endif()

add_library(qt_test_plugin MODULE)
target_link_libraries(qt_test_plugin PRIVATE qt_test_rig ${ggml})
qtune_test(dispatch_loading SOURCES test_loading.c
           LIBRARIES qt_test_child qtune_hook ${CMAKE_DL_LIBS})
target_compile_definitions(test_dispatch_loading PRIVATE
  QT_PLUGIN="$<TARGET_FILE:qt_test_plugin>" QT_GGML_BASE="${ggml_base}" QT_GGML_CPU="${ggml_cpu}")
add_dependencies(test_dispatch_loading qt_test_plugin)
# Older leak checkers misjudge the bounds of a loaded library's thread-local storage, and crash.
set_tests_properties(dispatch_loading PROPERTIES ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)

# A sanitized or foreign hook cannot be preloaded into the shell.
if(NOT QTUNE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_executable(ggml_program ggml_program.c)
  target_link_libraries(ggml_program PRIVATE qt_test_rig ${ggml})
  qtune_test(dispatch_run SOURCES test_run.c LIBRARIES qt_test_child)
  target_compile_definitions(test_dispatch_run PRIVATE
    $<TARGET_PROPERTY:qt_run,COMPILE_DEFINITIONS>
    QT_COMMAND="$<TARGET_FILE:qtune>" QT_PROGRAM="$<TARGET_FILE:ggml_program>"
    QT_HOOK="$<TARGET_FILE:qtune_hook>" QT_SABOTAGED_HOOK="$<TARGET_FILE:qtune_hook_sabotaged>")
  add_dependencies(test_dispatch_run qtune qtune_hook qtune_hook_sabotaged ggml_program)
endif()
