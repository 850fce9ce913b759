include(GoogleTest)

# forebay_test(NAME SOURCES ... DEPS ...): one GoogleTest program. Suites whose names end in SlowTest
# get the label `slow`, which keeps them out of the sanitizer runs, and they start first.
function(forebay_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  forebay_configure_target(${name})
  target_link_libraries(${name} PRIVATE ${arg_DEPS} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_FILTER -*SlowTest.*
                       PROPERTIES TIMEOUT 300)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_FILTER *SlowTest.*
                       PROPERTIES TIMEOUT 900 LABELS slow COST 100)
endfunction()

function(forebay_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

add_subdirectory(adapters)
add_subdirectory(allocator)
add_subdirectory(bench)
add_subdirectory(cli)
add_subdirectory(conformance)
add_subdirectory(cuda)
add_subdirectory(debug)
add_subdirectory(device)
add_subdirectory(fuzz)
add_subdirectory(hip)
add_subdirectory(plugins)
add_subdirectory(policies)
add_subdirectory(pools)
add_subdirectory(preload)
add_subdirectory(project)
add_subdirectory(record)
add_subdirectory(stress)
add_subdirectory(trace)

# Only the bundle's test runs the GPU check's programs, and a sanitized build has no bundle.
if(FOREBAY_SANITIZE)
  set_property(DIRECTORY cuda/gpu PROPERTY EXCLUDE_FROM_ALL ON)
endif()
