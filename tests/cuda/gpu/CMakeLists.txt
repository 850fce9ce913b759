# The programs of scripts/gpu-check.sh. They link no driver, and so run on whichever one is found.

file(READ kernels.ptx ptx)
file(CONFIGURE OUTPUT kernels_ptx.h CONTENT "inline constexpr char kKernelsPtx[] = R\"ptx(@ptx@)ptx\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels.ptx)

forebay_library(forebay_gpu_harness SOURCES harness.cpp DEPS forebay forebay_cuda)
target_include_directories(forebay_gpu_harness SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(gpu_test kernels_test.cpp streams_test.cpp)
target_link_libraries(gpu_test PRIVATE forebay_gpu_harness GTest::gmock GTest::gtest_main)

add_executable(gpu_measure measure_main.cpp measure_mapping.cpp measure_pairs.cpp measure_prices.cpp)
target_link_libraries(gpu_measure PRIVATE forebay_gpu_harness forebay_replay)

foreach(program gpu_test gpu_measure)
  forebay_configure_target(${program})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()

find_program(PTXAS ptxas HINTS ${CUDAToolkit_BIN_DIR})
if(PTXAS)
  add_test(NAME GpuCheck.KernelsAssemble
    COMMAND ${PTXAS} --warning-as-error -arch=sm_90 ${CMAKE_CURRENT_SOURCE_DIR}/kernels.ptx -o kernels.cubin)
else()
  forebay_skipped_test(GpuCheck.KernelsAssemble "no ptxas")
endif()

# The bundle is for shipping, and a sanitized one would carry its sanitizer's runtime.
if(FOREBAY_BUILD_CLI AND FOREBAY_BUILD_PYTHON AND NOT FOREBAY_SANITIZE)
  add_custom_target(gpu_check_programs)
  add_dependencies(gpu_check_programs
    forebay_cli forebay_cuda_examples forebay_python forebay_stand_in gpu_measure gpu_test
    faulty pools_test forebay_preload forebay_preload_programs)

  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/bundle)
  add_test(NAME GpuCheck.Bundles
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check.sh bundle --from ${PROJECT_BINARY_DIR} --bundle ${bundle})
  add_test(NAME GpuCheck.EveryGroupRunsFromTheBundleOnTheStandIn
    COMMAND ${bundle}/gpu-check.sh --stand-in --out ${CMAKE_CURRENT_BINARY_DIR}/results)
  set_tests_properties(GpuCheck.Bundles PROPERTIES FIXTURES_SETUP gpu_bundle)
  set_tests_properties(GpuCheck.EveryGroupRunsFromTheBundleOnTheStandIn
    PROPERTIES FIXTURES_REQUIRED gpu_bundle TIMEOUT 600)
endif()
