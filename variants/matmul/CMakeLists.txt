target_sources(qt_variant_code PRIVATE
  defaults.c driver.c operands.c operation.c piece.c reference.c registry.c scratch.c
  ${QTUNE_ARCH}.c)
