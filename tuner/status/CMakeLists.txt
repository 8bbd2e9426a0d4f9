add_library(qt_status STATIC findings.c process.c status.c)
target_link_libraries(qt_status PUBLIC qt_run qt_ggml_binding)
