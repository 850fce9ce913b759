forebay_test(options_test SOURCES options_test.cpp sizing_test.cpp DEPS forebay_policies)
target_compile_definitions(options_test PRIVATE OPTIONS_PAGE="${PROJECT_SOURCE_DIR}/docs/options.md")
