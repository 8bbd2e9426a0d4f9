pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.4)

add_library(qt_dispatch STATIC
  machine/machine.c machine/resources.c numa/numa.c
  packs/digest.c packs/file.c packs/forecast.c packs/loans.c packs/mapping.c packs/model_index.c
  packs/originals.c packs/pages.c packs/search.c packs/sharing.c packs/store.c packs/threads.c
  plan/budget.c plan/choice.c plan/hold.c plan/load.c plan/neighbours.c plan/plan.c plan/planner.c
  plan/parameters.c plan/races.c plan/records.c plan/self_check.c plan/settings.c plan/workload.c
  support/error.c support/lock.c)
target_link_libraries(qt_dispatch PUBLIC qt_variants qt_db PkgConfig::HWLOC m)

# Such a build marks its races, and an optimized one never uses them.
if(QTUNE_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug OR CMAKE_C_FLAGS MATCHES -fsanitize=)
  target_compile_definitions(qt_dispatch PRIVATE QT_UNOPTIMIZED)
endif()

# The version scripts leave only the named functions visible, whatever the static libraries hold.
function(qtune_export_only target pattern)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  if(NOT QTUNE_SANITIZE) # Clang leaves a sanitizer's symbols to the program
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
endfunction()

# An archive that needs no other of qtune's, and keeps their symbols to itself: one object, linked
# from the OBJECT libraries that follow `target` and from what they use.
function(qtune_add_archive target)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}.o)
  list(TRANSFORM ARGN REPLACE "^.+$" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  set(libraries qt_dispatch qt_variants qt_kernels qt_db)
  list(TRANSFORM libraries REPLACE "^.+$" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r -o ${object} ${objects} --start-group ${archives} --end-group
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --remove-section=.group ${object}
    DEPENDS ${ARGN} ${objects} ${libraries}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target} STATIC ${object})
  set_target_properties(${target} PROPERTIES
    LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(${target} INTERFACE
    $<BUILD_INTERFACE:PkgConfig::HWLOC> $<BUILD_INTERFACE:PkgConfig::SQLITE>
    $<INSTALL_INTERFACE:hwloc> $<INSTALL_INTERFACE:sqlite3> pthread m)
endfunction()

add_library(qt_public OBJECT library/attend.c library/qtune.c)
target_compile_definitions(qt_public PRIVATE QT_VERSION="${PROJECT_VERSION}")
target_link_libraries(qt_public PUBLIC qt_dispatch)

add_library(qtune_shared SHARED)
target_link_libraries(qtune_shared PRIVATE qt_public)
qtune_export_only(qtune_shared qtune_*)
set_target_properties(qtune_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

qtune_add_archive(qtune_static qt_public)
set_target_properties(qtune_shared qtune_static PROPERTIES OUTPUT_NAME qtune)

add_subdirectory(ggml)
add_subdirectory(package)
