target_sources(qt_variant_code PRIVATE driver.c operands.c operation.c reference.c)
