# The libraries that the adapters' tests and examples use. Each NAME gets a target
# forebay_with_NAME, or else FOREBAY_WITHOUT_NAME says why not.

find_package(CUDAToolkit 12.2 QUIET)
find_path(FOREBAY_CCCL_INCLUDE_DIR cuda/memory_resource
          HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl)
if(FOREBAY_SANITIZE)
  set(FOREBAY_WITHOUT_cccl "CCCL is slow to compile, so only the plain build has it")
elseif(NOT CUDAToolkit_FOUND OR NOT FOREBAY_CCCL_INCLUDE_DIR)
  set(FOREBAY_WITHOUT_cccl "no CUDA toolkit with CCCL was found")
else()
  add_library(forebay_with_cccl INTERFACE)
  target_include_directories(forebay_with_cccl SYSTEM INTERFACE
                             ${FOREBAY_CCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(forebay_with_cccl INTERFACE CUDA::cudart)  # CCCL 3.2 refers to it
  target_compile_definitions(forebay_with_cccl INTERFACE
    LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(FOREBAY_JEMALLOC QUIET IMPORTED_TARGET jemalloc>=5)
if(FOREBAY_SANITIZE)
  set(FOREBAY_WITHOUT_jemalloc "jemalloc and a sanitizer both replace malloc")
elseif(NOT FOREBAY_JEMALLOC_FOUND)
  set(FOREBAY_WITHOUT_jemalloc "jemalloc 5 was not found (Debian: libjemalloc-dev)")
else()
  add_library(forebay_with_jemalloc ALIAS PkgConfig::FOREBAY_JEMALLOC)
endif()
