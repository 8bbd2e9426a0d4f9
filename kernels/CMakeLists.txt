add_library(qt_kernels STATIC
  activation.c block.c cpu.c format.c pack.c unpack.c
  formats/fp4.c formats/grids.c formats/iq1.c formats/iq2.c formats/iq3.c formats/iq4.c
  formats/k_quants.c formats/packers.c formats/q1_q2.c formats/q4_q5_q8.c formats/ternary.c
  portable/portable.c)
target_compile_options(qt_kernels PRIVATE ${QTUNE_HASHABLE_CODE})

# A source property on a file of this target needs TARGET_DIRECTORY qt_kernels there.
add_subdirectory(${QTUNE_ARCH})
add_subdirectory(attention)
add_subdirectory(floats)
add_subdirectory(units)
