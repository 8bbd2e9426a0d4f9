add_library(qt_variant_code OBJECT
  operation.c random/random.c revision/revision.c threads/seating.c threads/team.c threads/workspace.c
  units/registry.c)
target_compile_options(qt_variant_code PRIVATE ${QTUNE_HASHABLE_CODE})

add_subdirectory(permission)
add_subdirectory(matmul)
add_subdirectory(attention)
add_subdirectory(delta_net)
add_subdirectory(convolution)
add_subdirectory(block)
add_subdirectory(scaling)

get_target_property(sources qt_variant_code SOURCES)
add_custom_command(OUTPUT revisions.c
  COMMAND ${CMAKE_COMMAND} -DLINKER=${CMAKE_LINKER} -DOBJCOPY=${CMAKE_OBJCOPY} "-DSOURCES=${sources}"
          "-DCODE=$<TARGET_OBJECTS:qt_variant_code>;$<TARGET_FILE:qt_kernels>"
          -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/revisions.c -P revision/hash_code.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS qt_kernels qt_variant_code $<TARGET_OBJECTS:qt_variant_code> revision/hash_code.cmake
  VERBATIM)

add_library(qt_variants STATIC operations.c revisions.c $<TARGET_OBJECTS:qt_variant_code>)
target_link_libraries(qt_variants PUBLIC qt_kernels Threads::Threads m)
