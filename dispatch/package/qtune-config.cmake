# find_package(qtune) defines qtune::qtune, the shared library; qtune::static; and qtune::ggml, the
# hook for programs that link ggml statically. The last two link hwloc and SQLite, and the hook
# also Jansson.
include(${CMAKE_CURRENT_LIST_DIR}/qtune-targets.cmake)
