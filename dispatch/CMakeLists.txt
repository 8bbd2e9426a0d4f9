add_library(qt_dispatch STATIC pages.c)
