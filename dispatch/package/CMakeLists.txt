# Installs the libraries, and the files by which build systems find them. Those name no prefix, so
# an installed tree can be moved.
include(CMakePackageConfigHelpers)

set_target_properties(qtune_shared PROPERTIES EXPORT_NAME qtune)
set_target_properties(qtune_static PROPERTIES EXPORT_NAME static)
set_target_properties(qtune_hook_static PROPERTIES EXPORT_NAME ggml)

install(TARGETS qtune_shared qtune_static EXPORT qtune
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS qtune_hook_static EXPORT qtune)
install(TARGETS qtune_hook)
install(FILES ../qtune.h TYPE INCLUDE)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/qtune)
write_basic_package_version_file(qtune-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT qtune NAMESPACE qtune:: FILE qtune-targets.cmake DESTINATION ${cmake_folder})
install(FILES qtune-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/qtune-config-version.cmake
        DESTINATION ${cmake_folder})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(file qtune.pc qtune-ggml.pc)
  configure_file(${file}.in ${file} @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
