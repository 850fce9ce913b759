# Each example is a test too, built with the oldest standard that the public headers promise.
function(forebay_example name source expected_output)
  set(target forebay_example_${name})
  add_executable(${target} ${source})
  forebay_configure_target(${target})
  target_link_libraries(${target} PRIVATE Forebay::forebay)
  target_compile_options(${target} PRIVATE -pedantic-errors)
  set_target_properties(${target} PROPERTIES C_STANDARD 99 CXX_STANDARD 17 OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME Example.${name} COMMAND ${target})
  # With an expected output CTest ignores the exit status, so nothing may follow that output.
  set_tests_properties(Example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected_output}\n$")
endfunction()

forebay_example(two_streams two_streams.c "100 allocations from [0-9]+ MiB")
forebay_example(buffers buffers.cpp "Batch 32 fits in [0-9]+ MiB")
forebay_example(pipeline guides/pipeline.cpp "200 of 200 results are right.* wait 0 times")

forebay_plugin(minimal SOURCES minimal_plugin.c)
set_target_properties(minimal PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)

add_subdirectory(adapters)
add_subdirectory(cuda)
