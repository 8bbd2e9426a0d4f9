pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(qt_cli STATIC cli/command.c cli/options.c cli/output.c)
target_compile_definitions(qt_cli PUBLIC QT_VERSION="${PROJECT_VERSION}")
target_link_libraries(qt_cli PUBLIC PkgConfig::JANSSON m)

add_subdirectory(gguf)

add_library(qt_host STATIC host/backends.c host/ggml.c host/locate.c host/search.c)
target_link_libraries(qt_host PUBLIC qt_db ${CMAKE_DL_LIBS})

# Everything but main(), so that tests can link it.
add_library(qt_tuner STATIC
  inspect/inspect.c
  tune/tune.c
)
target_link_libraries(qt_tuner PUBLIC qt_cli qt_gguf Threads::Threads ${CMAKE_DL_LIBS})

add_executable(qtune main.c)
target_link_libraries(qtune PRIVATE qt_tuner)
set_target_properties(qtune PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
