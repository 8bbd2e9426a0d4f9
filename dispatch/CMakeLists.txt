add_library(qt_dispatch STATIC pages.c plan.c plan_choice.c plan_settings.c plan_table.c)
target_link_libraries(qt_dispatch PUBLIC qt_variants qt_db m)
