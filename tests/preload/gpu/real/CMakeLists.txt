# The programs of the GPU check's `preload` group, which need a real GPU.
add_custom_target(forebay_preload_programs)
if(NVCC_OBSTACLE)
  return()
endif()

# Machine code for Hopper, and PTX for any other GPU.
set(targets -gencode arch=compute_75,code=compute_75 -gencode arch=compute_75,code=sm_90)
forebay_nvcc_program(runtime_program ${targets})
add_dependencies(forebay_preload_programs runtime_program)
if(TARGET CUDA::cublas)
  forebay_nvcc_program(cublas_program --default-stream per-thread -lcublas)
  add_dependencies(forebay_preload_programs cublas_program)
endif()
