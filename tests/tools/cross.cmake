# Toolchain file for Debian's cross compilers. QTUNE_CROSS is aarch64, ppc64le or x86_64.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES QTUNE_CROSS)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${QTUNE_CROSS})
string(REPLACE ppc64le powerpc64le triplet ${QTUNE_CROSS}-linux-gnu)
set(CMAKE_C_COMPILER ${triplet}-gcc)
# Tests choose another CPU model with the variable QEMU_CPU, or for ppc64le with -cpu.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${QTUNE_CROSS} -L /usr/${triplet})
if(QTUNE_CROSS STREQUAL ppc64le)
  # qemu's default is POWER9. A later -cpu overrides this one.
  list(APPEND CMAKE_CROSSCOMPILING_EMULATOR -cpu power10)
endif()

execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/cross-sysroot ${QTUNE_CROSS}
                OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)

set(ENV{PKG_CONFIG_LIBDIR} ${sysroot}/usr/lib/${triplet}/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${sysroot})
set(ENV{PKG_CONFIG_PATH} "")
set(CMAKE_FIND_ROOT_PATH ${sysroot} /usr/${triplet})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_C_FLAGS_INIT "-isystem ${sysroot}/usr/include -isystem ${sysroot}/usr/include/${triplet}")

# With the old kind of run path, which also serves the libraries' own dependencies, a program
# runs under qemu without any variable set.
set(libraries ${sysroot}/usr/lib/${triplet}:${sysroot}/lib/${triplet})
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
      "-L${sysroot}/usr/lib/${triplet} -Wl,--disable-new-dtags,-rpath,${libraries},-rpath-link,${libraries}")
endforeach()
