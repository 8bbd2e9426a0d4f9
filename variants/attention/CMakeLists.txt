target_sources(qt_variant_code PRIVATE
  division.c driver.c operands.c operation.c problem.c reference.c registry.c stream.c tiles.c
  walk.c ${QTUNE_ARCH}.c)
