add_library(qt_variants STATIC
  defaults.c driver.c piece.c reference.c registry.c team.c workspace.c ${QTUNE_ARCH}.c)
target_link_libraries(qt_variants PUBLIC qt_kernels Threads::Threads m)

# The revision: a hash of all the code that decides how fast a variant runs here.
set(kernels ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB timed_sources CONFIGURE_DEPENDS
  ${kernels}/*.[ch] ${kernels}/formats/* ${kernels}/portable/* ${kernels}/${QTUNE_ARCH}/*.*
  ${kernels}/${QTUNE_ARCH}/*/*.* driver.c piece.c team.c workspace.c ${QTUNE_ARCH}.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${timed_sources})
set(revision "")
foreach(source IN LISTS timed_sources)
  file(SHA256 ${source} hash)
  string(SHA256 revision "${revision}${hash}")
endforeach()
string(SUBSTRING ${revision} 0 16 revision)
set_source_files_properties(registry.c PROPERTIES COMPILE_DEFINITIONS QT_REVISION="${revision}")
