forebay_library(forebay_device
  SOURCES status.cpp
  DEPS absl::cord absl::status absl::statusor absl::str_format absl::strings)

add_subdirectory(cuda)
add_subdirectory(host)
add_subdirectory(sim)
