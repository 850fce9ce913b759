# A project of its own, as a user's would be. See docs/guides/cpp.md.
cmake_minimum_required(VERSION 3.25)
project(Pipeline LANGUAGES CXX)

find_package(Forebay 0.1 REQUIRED)
add_executable(pipeline pipeline.cpp)
target_link_libraries(pipeline PRIVATE Forebay::forebay)
target_compile_features(pipeline PRIVATE cxx_std_17)
