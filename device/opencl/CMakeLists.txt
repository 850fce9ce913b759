# The worked example of a plug-in. It uses only the public header, and builds by itself too.
install(FILES opencl_plugin.cpp DESTINATION ${CMAKE_INSTALL_DATADIR}/forebay/plugins)

find_package(OpenCL 2.0 QUIET)
if(OpenCL_FOUND AND FOREBAY_BUILD_PLUGINS)
  forebay_plugin(forebay_opencl SOURCES opencl_plugin.cpp DEPS OpenCL::OpenCL Threads::Threads)
  install(TARGETS forebay_opencl DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
