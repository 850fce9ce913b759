# The peers that call CUDA, and the stand-in that answers them.

set(cuda ${FOREBAY_BENCH_PEERS}/cuda/targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
set(torch ${FOREBAY_BENCH_PEERS}/torch)
set(rmm ${FOREBAY_BENCH_PEERS}/rmm)
set(tf ${FOREBAY_BENCH_PEERS}/tf)

if(NOT EXISTS ${cuda}/include/cuda_runtime_api.h)
  foreach(name torch cub rmm bfc)
    bench_leave_out(${name} "FOREBAY_BENCH_PEERS has no CUDA headers")
  endforeach()
  return()
endif()

add_library(bench_stand_in SHARED
  stand_in/driver_api.cpp stand_in/ledger.cpp stand_in/runtime_api.cpp)
forebay_configure_target(bench_stand_in)
target_include_directories(bench_stand_in SYSTEM PUBLIC ${cuda}/include)
set_target_properties(bench_stand_in PROPERTIES CXX_VISIBILITY_PRESET default)
# Its calls must cost the peers next to nothing.
target_compile_options(bench_stand_in PRIVATE -ftls-model=initial-exec -fno-semantic-interposition)
target_link_options(bench_stand_in PRIVATE LINKER:-Bsymbolic-functions)
# PyTorch's library calls it without having been linked to it, and finds the real libcudart through
# the program's RPATH, which unlike a RUNPATH is inherited.
target_link_options(bench_stand_in INTERFACE
  LINKER:--no-as-needed,--allow-shlib-undefined,--disable-new-dtags,-rpath,${cuda}/lib)

# The stand-in comes first among the libraries, so that its symbols win.
bench_program(cub cub.cpp bench_stand_in)
target_include_directories(bench_cub SYSTEM PRIVATE ${cuda}/include/cccl)

if(EXISTS ${torch}/lib/libc10_cuda.so)
  bench_program(torch torch.cpp bench_stand_in ${torch}/lib/libc10_cuda.so ${torch}/lib/libc10.so)
  target_include_directories(bench_torch SYSTEM PRIVATE ${torch}/include)
else()
  bench_leave_out(torch "${torch} has no libtorch")
endif()

if(EXISTS ${rmm}/include/rmm)
  bench_program(rmm rmm.cpp bench_stand_in)
  target_include_directories(bench_rmm SYSTEM PRIVATE ${rmm}/include ${rmm}/include/rapids/thrust
                                                      ${rmm}/include/rapids/thrust/dependencies)
  target_compile_definitions(bench_rmm PRIVATE SPDLOG_ACTIVE_LEVEL=SPDLOG_LEVEL_OFF)
  set_target_properties(bench_rmm PROPERTIES CXX_STANDARD 17)
else()
  bench_leave_out(rmm "${rmm} has no librmm")
endif()

if(EXISTS ${tf}/lib/libtensorflow_framework.so)
  set(vendored ${tf}/include/tensorflow/third_party)
  # Given as flags, or CMake would warn that the folder has a zlib of its own.
  bench_program(bfc bfc.cpp bench_stand_in -L${tf}/lib -Wl,-rpath,${tf}/lib -ltensorflow_framework)
  target_include_directories(bench_bfc SYSTEM PRIVATE ${tf}/include ${vendored}/xla ${vendored}
                                                      ${vendored}/xla/third_party/tsl)
  set_target_properties(bench_bfc PROPERTIES CXX_STANDARD 17)
else()
  bench_leave_out(bfc "${tf} has no libtensorflow_cc")
endif()
