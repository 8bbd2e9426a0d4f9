cmake_minimum_required(VERSION 3.21)
project(multiply LANGUAGES C)

find_package(qtune 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(multiply multiply.c)
target_link_libraries(multiply PRIVATE qtune::qtune Threads::Threads)

add_executable(multiply_static multiply.c)
target_link_libraries(multiply_static PRIVATE qtune::static Threads::Threads)
