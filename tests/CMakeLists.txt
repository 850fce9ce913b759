include(GoogleTest)

# forebay_test(NAME SOURCES ... DEPS ...): one GoogleTest program. Suites whose names end in SlowTest
# get the label `slow`, which keeps them out of the sanitizer runs.
function(forebay_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  forebay_configure_target(${name})
  # Optimising GoogleTest's macros costs more time than it saves. The libraries stay as they ship.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${name} PRIVATE ${arg_DEPS} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_FILTER -*SlowTest.*
                       PROPERTIES TIMEOUT 300)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_FILTER *SlowTest.*
                       PROPERTIES TIMEOUT 900 LABELS slow)
endfunction()

add_subdirectory(allocator)
add_subdirectory(bench)
add_subdirectory(cli)
add_subdirectory(cuda)
add_subdirectory(device)
add_subdirectory(policies)
add_subdirectory(project)
add_subdirectory(trace)
