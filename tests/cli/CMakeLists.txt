if(NOT FOREBAY_BUILD_CLI)
  return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# One test for each class in the file.
set(script ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
file(STRINGS ${script} classes REGEX "^class [A-Za-z]+\\(CommandTest\\)")
list(TRANSFORM classes REPLACE "^class ([A-Za-z]+).*" "\\1")
foreach(class IN LISTS classes)
  add_test(NAME Command.${class} COMMAND Python3::Interpreter ${script} ${class})
  set_tests_properties(Command.${class} PROPERTIES
    TIMEOUT 600 ENVIRONMENT FOREBAY_COMMAND=$<TARGET_FILE:forebay_cli>)
endforeach()
set_tests_properties(Command.MemoryTargets Command.RecordedTraces PROPERTIES LABELS slow)
