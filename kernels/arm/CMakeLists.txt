target_sources(qt_kernels PRIVATE cpu.c quantize.c unpack.c)

# These kernels fill the register file in the order that their source gives. GCC's scheduling
# before register allocation would hoist their loads and spill.
function(add_engine source architecture)
  target_sources(qt_kernels PRIVATE ${source})
  set_source_files_properties(${source} TARGET_DIRECTORY qt_kernels PROPERTIES
    COMPILE_OPTIONS "-march=${architecture};$<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>")
endfunction()

add_engine(neon.c armv8-a)
add_engine(sdot.c armv8.2-a+dotprod)
add_engine(i8mm.c armv8.2-a+i8mm)
add_engine(sve.c armv8.2-a+sve)
add_engine(sve_i8mm.c armv8.2-a+sve+i8mm)

# GCC 12 crashes when AddressSanitizer marks the scope of a vector of unknown size.
if(QTUNE_SANITIZE MATCHES address)
  set_property(SOURCE sve.c sve_i8mm.c TARGET_DIRECTORY qt_kernels APPEND PROPERTY
    COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
