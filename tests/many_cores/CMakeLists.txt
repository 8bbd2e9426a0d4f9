# What these test is the same on every architecture.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(team_simulation STATIC simulation.c)
target_link_libraries(team_simulation PUBLIC qt_variants PkgConfig::CMOCKA)

qtune_test(schedule SOURCES test_schedule.c LIBRARIES team_simulation)

qtune_test(numa SOURCES test_numa.c LIBRARIES team_simulation qt_dispatch)
foreach(function hwloc_get_cpubind hwloc_set_cpubind hwloc_get_membind hwloc_set_area_membind madvise)
  target_link_options(test_numa PRIVATE LINKER:--wrap=${function})
endforeach()

qtune_test(search SOURCES test_search.c LIBRARIES qt_tuner)
