target_sources(qt_variant_code PRIVATE convolution.c operation.c)
