add_library(qt_gguf STATIC
  attention.c error.c foreign.c header.c metadata.c model.c roles.c rows.c shards.c sizes.c
  stream.c types.c)
