add_library(qt_gguf STATIC
  attention.c error.c foreign.c header.c metadata.c model.c recurrence.c roles.c rows.c shards.c
  sizes.c stream.c types.c)
target_link_libraries(qt_gguf PUBLIC qt_locate)
