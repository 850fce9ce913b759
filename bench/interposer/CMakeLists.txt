# Named libcuda.so.1, so it is kept out of build/lib, where it could shadow a real driver.
add_library(bench_null_driver SHARED null_driver.cpp null_driver_defaults.cpp)
forebay_configure_target(bench_null_driver)
set_target_properties(bench_null_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  CXX_VISIBILITY_PRESET default UNITY_BUILD OFF)
target_link_options(bench_null_driver INTERFACE LINKER:--disable-new-dtags)

add_executable(bench_interposer pairs.cpp)
forebay_configure_target(bench_interposer)
target_link_libraries(bench_interposer PRIVATE bench_null_driver forebay)
if(FOREBAY_BUILD_CLI)
  add_dependencies(bench_interposer forebay_cli forebay_preload)
endif()

if(TARGET forebay_cli)
  # The least that any preloaded library costs.
  file(CONFIGURE OUTPUT nothing.c CONTENT "")
  add_library(bench_nothing SHARED ${CMAKE_CURRENT_BINARY_DIR}/nothing.c)
  add_executable(bench_startup startup.cpp)
  forebay_configure_target(bench_startup)
  target_compile_definitions(bench_startup PRIVATE
    COMMAND="$<TARGET_FILE:forebay_cli>" EMPTY_LIBRARY="$<TARGET_FILE:bench_nothing>"
    GPU_LIBRARY="$<TARGET_FILE:forebay_preload>" HOST_LIBRARY="$<TARGET_FILE:forebay_preload_host>")
  add_dependencies(bench_startup bench_nothing forebay_cli)
  add_dependencies(bench bench_startup)
endif()
