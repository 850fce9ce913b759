forebay_library(forebay_plugin
  SOURCES loader.cpp plugin_backend.cpp plugin_device.cpp
  DEPS forebay_device forebay_host Threads::Threads)
target_compile_definitions(forebay_plugin PRIVATE
  FOREBAY_SONAME="libforebay.so.${PROJECT_VERSION_MAJOR}")
