# What these test is the same on every architecture.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(team_simulation STATIC simulation.c)
target_link_libraries(team_simulation PUBLIC qt_variants PkgConfig::CMOCKA)

qtune_test(schedule SOURCES test_schedule.c LIBRARIES team_simulation)
