find_package(CUDAToolkit 13 QUIET)
if(FOREBAY_SANITIZE)
  set(NVCC_OBSTACLE "NVIDIA's runtime is not built with sanitizers")
elseif(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT CUDAToolkit_FOUND)
  set(NVCC_OBSTACLE "no nvcc of version 13 or later was found")
endif()

# forebay_nvcc_program(NAME [FLAG...]): bin/NAME from NAME.cu, with nvcc's default static runtime.
function(forebay_nvcc_program name)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/bin/${name})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
  add_custom_command(OUTPUT ${program} DEPENDS ${name}.cu DEPFILE ${name}.d
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -MD -MF ${name}.d -o ${program}
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu ${ARGN})
  add_custom_target(${name} ALL DEPENDS ${program})
endfunction()

add_subdirectory(real)
