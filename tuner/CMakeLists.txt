pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(qt_cli STATIC cli/command.c cli/options.c cli/output.c cli/progress.c cli/shapes.c)
target_compile_definitions(qt_cli PUBLIC QT_VERSION="${PROJECT_VERSION}")
target_link_libraries(qt_cli PUBLIC qt_variants PkgConfig::JANSSON m)

add_subdirectory(gguf)
add_subdirectory(host)
add_subdirectory(run)
add_subdirectory(status)

add_library(qt_measure STATIC
  host/peer.c
  measure/ggml_runner.c measure/harness.c measure/operands.c measure/own_runner.c measure/pool.c
  measure/probes.c measure/racing.c measure/results.c measure/sampling.c measure/stopwatch.c
  measure/worker.c
  operations/attention.c operations/block.c operations/convolution.c operations/delta_net.c
  operations/matmul.c operations/scaling.c operations/table.c
  targets/plans.c targets/recorded.c targets/targets.c
  verdict/verdict.c verdict/wording.c
)
target_link_libraries(qt_measure PUBLIC qt_cli qt_gguf qt_locate qt_ggml_binding qt_dispatch Threads::Threads)

# Everything but main(), so that tests can link it.
add_library(qt_tuner STATIC
  bench/bench.c bench/cases.c bench/peers.c bench/regret.c bench/scaling.c bench/variants.c
  database/export.c database/file.c database/machines.c database/merge.c database/prune.c
  database/totals.c
  info/info.c
  inspect/inspect.c
  pack/cache.c pack/draft.c pack/pack.c pack/writer.c
  show/chart.c show/colours.c show/figures.c show/html.c show/json.c show/map.c show/report.c
  show/show.c show/text.c show/words.c
  tune/advice.c tune/closing.c tune/contest.c tune/llama_bench.c tune/record.c
  tune/database.c tune/parameters.c tune/schedule.c tune/search.c tune/second.c tune/summary.c tune/tune.c
  validate/agreement.c validate/child.c validate/evidence.c validate/folder.c validate/markdown.c
  validate/embeddings.c validate/server.c validate/validate.c validate/workload.c
  verify/verify.c
)
target_link_libraries(qt_tuner PUBLIC qt_run qt_status qt_measure)

add_executable(qtune main.c)
add_dependencies(qtune qtune_hook)
target_link_libraries(qtune PRIVATE qt_tuner)
set_target_properties(qtune PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

install(TARGETS qtune)
install(FILES cli/completion.bash RENAME qtune
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
