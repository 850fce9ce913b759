forebay_library(forebay_stats
  SOURCES exposition.cpp out_of_memory.cpp shortage.cpp shortage_cause.cpp tags.cpp text.cpp
    totals.cpp
  DEPS forebay_device forebay_policies absl::flat_hash_map)
