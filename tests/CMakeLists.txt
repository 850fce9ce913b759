include(GoogleTest)

# forebay_test(NAME SOURCES ... DEPS ...): one GoogleTest program.
function(forebay_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  forebay_configure_target(${name})
  target_link_libraries(${name} PRIVATE ${arg_DEPS} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

add_subdirectory(allocator)
add_subdirectory(cli)
add_subdirectory(cuda)
add_subdirectory(device)
add_subdirectory(policies)
add_subdirectory(project)
add_subdirectory(trace)
