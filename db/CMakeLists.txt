pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3>=3.31)

add_library(qt_db STATIC connection.c id.c merge.c open.c path.c prune.c read.c row.c schema.c
            text.c version1.c write.c)
target_link_libraries(qt_db PUBLIC PkgConfig::SQLITE m)
