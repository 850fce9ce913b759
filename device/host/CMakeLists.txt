forebay_library(forebay_host
  SOURCES host_backend.cpp host_memory.cpp host_streams.cpp
  DEPS forebay_device absl::flat_hash_map absl::inlined_vector Threads::Threads)
