# Objects, not an archive: nothing refers to the rules by name, so a linker would leave them out.
add_library(forebay_conformance OBJECT
  conformance.cpp conformance_capabilities.cpp conformance_core.cpp conformance_graphs.cpp
  conformance_sharing.cpp partner.cpp)
forebay_configure_target(forebay_conformance)
target_link_libraries(forebay_conformance PUBLIC forebay_device GTest::gmock Threads::Threads)

forebay_test(device_test
  SOURCES checker_model_test.cpp checker_test.cpp conformance_test.cpp host_test.cpp
          sharing_test.cpp sim_graphs_test.cpp sim_memory_test.cpp sim_peers_test.cpp
          sim_streams_test.cpp
  DEPS forebay_conformance forebay_host forebay_sim)

forebay_test(sim_heap_test SOURCES sim_heap_test.cpp DEPS forebay_sim)
