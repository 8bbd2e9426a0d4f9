add_library(qt_locate STATIC locate.c ollama.c search.c)
target_link_libraries(qt_locate PUBLIC qt_cli qt_dispatch)
