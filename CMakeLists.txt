cmake_minimum_required(VERSION 3.25)
project(Forebay VERSION 0.1.0 DESCRIPTION "A caching GPU memory allocator" LANGUAGES C CXX)

option(FOREBAY_BUILD_CLI "Build the forebay command" ${PROJECT_IS_TOP_LEVEL})
option(FOREBAY_BUILD_TESTS "Build the tests and examples" OFF)
option(FOREBAY_BUILD_BENCH "Build the benchmarks" OFF)
option(FOREBAY_WERROR "Treat warnings as errors" OFF)
set(FOREBAY_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(device)
add_subdirectory(policies)
if(FOREBAY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
