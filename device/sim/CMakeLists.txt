forebay_library(forebay_sim
  SOURCES address_space.cpp capture.cpp checker.cpp happens_before.cpp host_pages.cpp memory.cpp
          port.cpp sim_backend.cpp sim_device.cpp streams.cpp streams_capture.cpp timeline.cpp
  DEPS forebay_device absl::flat_hash_map absl::function_ref absl::inlined_vector Threads::Threads)
