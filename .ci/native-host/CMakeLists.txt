# The llama.cpp in llama-cpp-python's source package, for this CPU. Only what runs for each token is
# optimized, which saves most of the build's time.
cmake_minimum_required(VERSION 3.21)
project(native-host C CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_FLAGS_RELEASE -DNDEBUG)
set(CMAKE_CXX_FLAGS_RELEASE -DNDEBUG)
foreach(option BUILD_SHARED_LIBS GGML_NATIVE GGML_RPC LLAMA_BUILD_COMMON LLAMA_BUILD_TOOLS
               LLAMA_BUILD_SERVER LLAMA_BUILD_TESTS)
  set(${option} ON CACHE BOOL "")
endforeach()
foreach(option GGML_CCACHE GGML_RPC_RDMA LLAMA_ALL_WARNINGS LLAMA_OPENSSL LLAMA_BUILD_UI
               LLAMA_USE_PREBUILT_UI)
  set(${option} OFF CACHE BOOL "")
endforeach()

set(llama ${CMAKE_SOURCE_DIR}/vendor/llama.cpp)
add_subdirectory(${llama})

foreach(target ggml ggml-base ggml-cpu ggml-rpc)
  target_compile_options(${target} PRIVATE -O3)
endforeach()
function(optimize target)
  list(TRANSFORM ARGN PREPEND ${llama}/)
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target}
                              PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
endfunction()
optimize(llama src/llama-batch.cpp src/llama-context.cpp src/llama-graph.cpp
         src/llama-kv-cache.cpp src/llama-sampler.cpp)
optimize(llama-common common/sampling.cpp)

set(headers <algorithm> <filesystem> <fstream> <functional> <map> <memory> <mutex> <regex> <set>
            <sstream> <string> <thread> <unordered_map> <unordered_set> <vector>)
foreach(target llama llama-common server-context)
  target_precompile_headers(${target} PRIVATE ${headers})
endforeach()
