# These need a GPU, so scripts/gpu-check.sh runs them. Here they are built, and must fail well.
add_custom_target(forebay_cuda_examples)
find_package(CUDAToolkit 12.2 QUIET)

# forebay_cuda_example(NAME [HEADER LIBRARY])
function(forebay_cuda_example name)
  set(test CudaExample.${name}_names_its_error_with_no_gpu)
  set(target forebay_example_${name})
  if(FOREBAY_SANITIZE)
    set(obstacle "NVIDIA's libraries are not built with sanitizers")
  elseif(NOT TARGET CUDA::cudart)
    set(obstacle "no CUDA toolkit of version 12.2 or later was found")
  elseif(ARGC GREATER 1)
    find_path(FOREBAY_${ARGV2}_INCLUDE_DIR ${ARGV1} HINTS ${CUDAToolkit_INCLUDE_DIRS})
    find_library(FOREBAY_${ARGV2}_LIBRARY ${ARGV2} HINTS ${CUDAToolkit_LIBRARY_DIR})
    set(headers ${FOREBAY_${ARGV2}_INCLUDE_DIR})
    set(library ${FOREBAY_${ARGV2}_LIBRARY})
    if(NOT headers OR NOT library)
      set(obstacle "${ARGV1} or lib${ARGV2} was not found")
    endif()
  endif()
  if(obstacle)
    add_test(NAME ${test} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${obstacle}")
    set_tests_properties(${test} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
    return()
  endif()

  add_executable(${target} ${name}.cpp)
  add_dependencies(forebay_cuda_examples ${target})
  forebay_configure_target(${target})
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_link_libraries(${target} PRIVATE Forebay::forebay CUDA::cudart ${library})
  # Their host code is not worth the time that optimising it takes.
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17 OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

  # With an expected output CTest ignores the exit status, so the shell prints it.
  add_test(NAME ${test} COMMAND sh -c [["$0"; echo "exit $?"]] $<TARGET_FILE:${target}>)
  set_tests_properties(${test} PROPERTIES
    ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
    PASS_REGULAR_EXPRESSION "^cudaSetDevice\\(0\\) failed: cudaError[A-Za-z]+\nexit 1\n$")
endfunction()

forebay_cuda_example(cublas_workspace cublas_v2.h cublas)
forebay_cuda_example(cudnn_workspace cudnn.h cudnn)
forebay_cuda_example(curand_output curand.h curand)
forebay_cuda_example(graph_capture)
forebay_cuda_example(nccl_buffers nccl.h nccl)
