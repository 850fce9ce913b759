forebay_library(forebay_device
  SOURCES status.cpp
  DEPS absl::cord absl::status absl::statusor absl::str_format absl::strings)

# What sim and host share: a driver's virtual memory and sharing, made of the operating system's.
forebay_library(forebay_emulation
  SOURCES address_space.cpp descriptor.cpp page_table.cpp shared_pages.cpp shared_signal.cpp
  DEPS forebay_device absl::flat_hash_map absl::inlined_vector)

add_subdirectory(cuda)
add_subdirectory(host)
add_subdirectory(sim)
