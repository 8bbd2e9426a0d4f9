target_sources(qt_variant_code PRIVATE operation.c scaling.c)
