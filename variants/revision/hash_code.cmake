# Writes the table qt_revisions into OUTPUT, for the functions that SOURCES mark with QT_CODE.
# LINKER and OBJCOPY are the target's tools, and CODE lists the objects and archives to search.
set(functions "")
foreach(source IN LISTS SOURCES)
  file(READ ${source} text)
  string(REGEX MATCHALL "QT_(CODE|KERNEL)\\(qt_[a-z0-9_]+" marks "${text}")
  list(APPEND functions ${marks})
endforeach()
list(TRANSFORM functions REPLACE ".*\\(" "")
list(REMOVE_DUPLICATES functions)

set(rows "")
foreach(function IN LISTS functions)
  # The linker keeps what the function can reach. A wrapped name is never found, which cuts the
  # other marked functions off.
  set(others ${functions})
  list(REMOVE_ITEM others ${function})
  list(TRANSFORM others PREPEND --wrap=)
  execute_process(
    COMMAND ${LINKER} --gc-sections --entry=${function} --undefined=${function} ${others}
            --unresolved-symbols=ignore-all --noinhibit-exec -o ${OUTPUT}.elf ${CODE}
    ERROR_VARIABLE complaints RESULT_VARIABLE status)
  if(status)
    message(FATAL_ERROR "Cannot extract the code of ${function}: ${complaints}")
  endif()
  execute_process(
    COMMAND ${OBJCOPY} -O binary -j .text -j .rodata -j .data.rel.ro ${OUTPUT}.elf ${OUTPUT}.bin
    COMMAND_ERROR_IS_FATAL ANY)
  file(SIZE ${OUTPUT}.bin bytes)
  if(bytes EQUAL 0)
    message(FATAL_ERROR "There is no code for ${function}: ${complaints}")
  endif()
  file(SHA256 ${OUTPUT}.bin hash)
  string(SUBSTRING ${hash} 0 12 hash)
  string(APPEND rows "    {\"${function}\", \"${hash}\"},\n")
endforeach()
file(REMOVE ${OUTPUT}.elf ${OUTPUT}.bin)
file(WRITE ${OUTPUT} "#include \"variants/revision/revision.h\"\n\n"
                     "const struct qt_revision qt_revisions[] = {\n${rows}    {0},\n};\n")
