forebay_library(forebay_sim
  SOURCES address_space.cpp checker.cpp happens_before.cpp host_pages.cpp memory.cpp
          sim_backend.cpp sim_device.cpp streams.cpp timeline.cpp
  DEPS forebay_device absl::flat_hash_map absl::function_ref absl::inlined_vector Threads::Threads)
