pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(qt_cli STATIC cli/command.c cli/options.c cli/output.c cli/progress.c)
target_compile_definitions(qt_cli PUBLIC QT_VERSION="${PROJECT_VERSION}")
target_link_libraries(qt_cli PUBLIC PkgConfig::JANSSON m)

add_subdirectory(gguf)
add_subdirectory(run)

add_library(qt_host STATIC host/backends.c host/ggml.c host/locate.c host/search.c)
target_link_libraries(qt_host PUBLIC qt_db ${CMAKE_DL_LIBS})

add_library(qt_measure STATIC
  measure/crew.c measure/ggml_runner.c measure/lab.c measure/operands.c measure/own_runner.c
  measure/probes.c measure/race.c measure/stopwatch.c measure/targets.c measure/worker.c
)
target_link_libraries(qt_measure
  PUBLIC qt_cli qt_gguf qt_host qt_dispatch qt_variants Threads::Threads)

# Everything but main(), so that tests can link it.
add_library(qt_tuner STATIC
  bench/bench.c bench/cases.c bench/peers.c bench/regret.c bench/variants.c
  database/export.c database/file.c database/merge.c database/prune.c database/totals.c
  info/info.c
  inspect/inspect.c
  show/chart.c show/figures.c show/html.c show/json.c show/report.c show/show.c show/text.c
  show/colours.c show/map.c show/words.c
  tune/advice.c tune/ledger.c tune/schedule.c tune/summary.c tune/tune.c
  validate/agreement.c validate/child.c validate/evidence.c validate/folder.c validate/markdown.c
  validate/server.c validate/validate.c validate/workload.c
  verify/verify.c
)
target_link_libraries(qt_tuner PUBLIC qt_run qt_measure)

add_executable(qtune main.c)
add_dependencies(qtune qtune_hook)
target_link_libraries(qtune PRIVATE qt_tuner)
set_target_properties(qtune PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

install(TARGETS qtune)
install(FILES cli/completion.bash RENAME qtune
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
