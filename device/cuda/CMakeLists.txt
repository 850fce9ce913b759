forebay_library(forebay_cuda
  SOURCES cuda_backend.cpp cuda_device.cpp driver.cpp primary_context.cpp
  DEPS forebay_device Threads::Threads ${CMAKE_DL_LIBS})
