target_sources(qt_variant_code PRIVATE
  gated.c operands.c operation.c reference.c side_by_side.c)
