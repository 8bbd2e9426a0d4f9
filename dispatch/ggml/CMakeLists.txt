pkg_check_modules(HOOK_JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(qt_ggml_binding STATIC binding.c process/reasons.c)
target_link_libraries(qt_ggml_binding PUBLIC qt_dispatch PkgConfig::HOOK_JANSSON ${CMAKE_DL_LIBS})

add_library(qt_hook OBJECT binding.c
  graph/blas.c graph/callback.c graph/census.c graph/check.c graph/fusion.c graph/graph.c
  graph/lookups.c graph/placement.c graph/readers.c
  graph/record.c graph/repacking.c graph/scratch.c graph/swapping.c graph/task.c graph/weights.c
  graph/worker.c
  host/backends.c host/devices.c host/host.c host/tensors.c
  operations/attention/nodes.c operations/attention/problem.c
  operations/block/gated.c operations/block/nodes.c operations/block/side_by_side.c
  operations/convolution/nodes.c
  operations/delta_net/copies.c operations/delta_net/nodes.c operations/delta_net/problem.c
  operations/matmul/compute.c operations/matmul/expected.c operations/matmul/nodes.c
  operations/scaling/nodes.c
  operations/table.c
  process/process.c process/reasons.c process/stats.c process/status.c process/supervisor.c)
target_link_libraries(qt_hook PUBLIC qt_dispatch PkgConfig::HOOK_JANSSON ${CMAKE_DL_LIBS})

# -fexceptions: a graph is restored even when a C++ exception passes through the hook.
add_library(qt_hook_preloaded OBJECT entries.c ollama_entry.c
  host/caller_preloaded.c host/ollama.c process/libraries.c)
target_link_libraries(qt_hook_preloaded PRIVATE qt_hook)
add_library(qt_hook_wrapped OBJECT entries.c host/caller_wrapped.c)
set_source_files_properties(entries.c ollama_entry.c PROPERTIES COMPILE_OPTIONS -fexceptions)
target_compile_definitions(qt_hook_wrapped PRIVATE QT_WRAPPED)

function(qtune_add_hook target folder)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE qt_hook qt_hook_preloaded)
  qtune_export_only(${target} ggml_*)
  # This drops the libraries that process/libraries.c opens instead, and keeps their folders.
  target_link_options(${target} PRIVATE LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME qtune-ggml LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

qtune_add_hook(qtune_hook ${PROJECT_BINARY_DIR})

qtune_add_archive(qtune_hook_static qt_hook qt_hook_wrapped)
set_target_properties(qtune_hook_static PROPERTIES OUTPUT_NAME qtune-ggml)

# One --wrap for each line of QT_GGML_INTERPOSED. --undefined pulls the hook out of its archive even
# where all calls come from archives later on the command line.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS abi.h)
file(READ abi.h abi)
string(REGEX MATCH "define QT_GGML_INTERPOSED([^\n]+\n)+" interposed "${abi}")
string(REGEX MATCHALL ", backend_[a-z0-9_]+" names "${interposed}")
list(TRANSFORM names REPLACE ", " "--wrap=ggml_")
list(JOIN names "," wraps)
set(QTUNE_HOOK_WRAP_FLAGS "-Wl,--undefined=__wrap_ggml_backend_graph_compute,${wraps}"
    CACHE INTERNAL "The linker flags that libqtune-ggml.a needs")
target_link_options(qtune_hook_static INTERFACE ${QTUNE_HOOK_WRAP_FLAGS})
target_link_libraries(qtune_hook_static INTERFACE
  $<BUILD_INTERFACE:PkgConfig::HOOK_JANSSON> $<INSTALL_INTERFACE:jansson> ${CMAKE_DL_LIBS})
