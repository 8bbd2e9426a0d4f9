target_sources(qt_variant_code PRIVATE
  columns.c defaults.c driver.c operands.c operation.c parameters.c piece.c reference.c
  registry.c schedule.c scratch.c search.c ${QTUNE_ARCH}.c floats/${QTUNE_ARCH}.c)
if(QTUNE_ARCH STREQUAL x86)
  target_sources(qt_variant_code PRIVATE amx.c)
endif()
