find_package(Python3 REQUIRED COMPONENTS Interpreter)

forebay_test(event_hook_test SOURCES hook_test.cpp DEPS forebay)

add_executable(recorded recorded.cpp)
forebay_configure_target(recorded)
target_compile_options(recorded PRIVATE -O0)  # a tail call would hide a frame
target_link_libraries(recorded PRIVATE forebay Threads::Threads)
set_target_properties(recorded PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_test(NAME Recording COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/record_test.py -v)
set_tests_properties(Recording PROPERTIES TIMEOUT 300 ENVIRONMENT
  "FOREBAY=$<TARGET_FILE:forebay_cli>;RECORDED=$<TARGET_FILE:recorded>;SANITIZE=${FOREBAY_SANITIZE}")
