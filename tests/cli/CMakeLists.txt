if(NOT FOREBAY_BUILD_CLI)
  return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# One test for each class in the files.
foreach(name cli_test.py devices_test.py formats_test.py report_test.py run_test.py tune_test.py)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} classes REGEX "^class [A-Za-z]+\\([A-Za-z]+Test\\)")
  list(TRANSFORM classes REPLACE "^class ([A-Za-z]+).*" "\\1")
  list(FILTER classes EXCLUDE REGEX "Test$")
  foreach(class IN LISTS classes)
    add_test(NAME Command.${class} COMMAND Python3::Interpreter -B ${script} ${class})
    set_tests_properties(Command.${class} PROPERTIES TIMEOUT 600
      SKIP_REGULAR_EXPRESSION "OK \\(skipped"
      ENVIRONMENT "FOREBAY_COMMAND=$<TARGET_FILE:forebay_cli>;FOREBAY_SANITIZE=${FOREBAY_SANITIZE}")
  endforeach()
endforeach()
set_tests_properties(Command.MemoryTargets Command.RecordedTraces PROPERTIES LABELS slow)

# Intel's CPU device loads only with the libraries that came with it.
if(TARGET forebay_sycl)
  cmake_path(GET FOREBAY_SYCL_LIBRARY PARENT_PATH sycl_libraries)
  set_tests_properties(Command.Sycl PROPERTIES
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${sycl_libraries})
endif()
if(EXISTS ${FOREBAY_TEST_DEVICES}/hip-runtime.done AND NOT FOREBAY_SANITIZE)
  set_tests_properties(Command.RealHip PROPERTIES
    ENVIRONMENT_MODIFICATION FOREBAY_HIP_6_3=set:${FOREBAY_TEST_DEVICES}/hip-runtime/lib)
endif()
