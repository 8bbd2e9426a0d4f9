add_library(qt_run STATIC apply.c diagnosis.c hook.c report.c run.c)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(qt_run PRIVATE QT_BIN_TO_LIB="${bin_to_lib}")
target_link_libraries(qt_run PUBLIC qt_cli qt_dispatch qt_measure)
