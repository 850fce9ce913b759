# Objects, not an archive: nothing refers to the rules by name, so a linker would leave them out.
add_library(forebay_conformance OBJECT
  conformance.cpp conformance_capabilities.cpp conformance_core.cpp)
forebay_configure_target(forebay_conformance)
target_link_libraries(forebay_conformance PUBLIC forebay_device GTest::gmock Threads::Threads)

forebay_test(device_test
  SOURCES conformance_test.cpp
  DEPS forebay_conformance forebay_host forebay_sim)
