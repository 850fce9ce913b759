set(STAND_IN_DIR ${PROJECT_BINARY_DIR}/tests/stand-in)
add_subdirectory(stand_in)

# Objects, since nothing refers to a rule and a linker would leave it out of an archive.
add_library(forebay_capture_rules OBJECT capture_rules.cpp)
forebay_configure_target(forebay_capture_rules)
target_link_libraries(forebay_capture_rules PUBLIC forebay_device GTest::gmock)

forebay_test(cuda_device_test
  SOURCES backend_test.cpp conformance_test.cpp header_check.cpp stand_in_test.cpp
  DEPS forebay_capture_rules forebay_conformance forebay_cuda forebay_stand_in)

# It includes cuda.h, whose declarations would clash with Forebay's own in the other files.
set_source_files_properties(header_check.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_package(CUDAToolkit 13 QUIET)
if(CUDAToolkit_FOUND)
  target_include_directories(cuda_device_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(cuda_device_test PRIVATE FOREBAY_HAVE_CUDA_H)
endif()

forebay_test(cuda_allocator_test
  SOURCES allocator_test.cpp process_test.cpp
  DEPS forebay forebay_stand_in Threads::Threads)

add_subdirectory(gpu)
