pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.4)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3>=3.31)

add_library(qt_db STATIC connection.c error.c identity.c machine.c merge.c open.c prune.c read.c
            resources.c row.c schema.c write.c)
target_link_libraries(qt_db PUBLIC PkgConfig::HWLOC PkgConfig::SQLITE m)
