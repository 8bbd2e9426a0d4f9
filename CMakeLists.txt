cmake_minimum_required(VERSION 3.21)
project(qtune VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Tuned quantized matrix products for llama.cpp on CPUs")

option(QTUNE_WERROR "Treat warnings as errors" OFF)
option(QTUNE_TESTS "Build the tests" ON)
set(QTUNE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for a hwloc or SQLite outside the system's folders

# No contraction: a kernel's rounding is what its source says, with every compiler.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off $<$<BOOL:${QTUNE_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})
if(QTUNE_SANITIZE)
  # Instrumented kernels take twice as long to compile with -O2.
  add_compile_options(-fsanitize=${QTUNE_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_compile_definitions(QT_SANITIZED)
  add_link_options(-fsanitize=${QTUNE_SANITIZE})
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(QTUNE_ARCH x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(QTUNE_ARCH arm)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(ppc64le|powerpc64le)$")
  set(QTUNE_ARCH power)
else()
  message(FATAL_ERROR "qtune runs on x86-64, AArch64 and ppc64le, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# A variant's revision is a hash of the code that the linker finds it to reach.
set(QTUNE_HASHABLE_CODE -ffunction-sections -fdata-sections -fno-lto)

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

add_subdirectory(kernels)
add_subdirectory(variants)
add_subdirectory(db)
add_subdirectory(dispatch)
add_subdirectory(tuner)
add_subdirectory(docs)
if(QTUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT qtune)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "qtune measures its kernels on this CPU, and runs an unmodified llama.cpp on the fastest.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS curl) # for qtune validate
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libhwloc-dev, libjansson-dev, libsqlite3-dev") # for static links
include(CPack)
