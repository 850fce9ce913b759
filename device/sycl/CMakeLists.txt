# The SYCL back end is a plug-in, so that the core needs no SYCL runtime. It has no kernels, so any
# C++ compiler builds it.
install(FILES sycl_module.cpp DESTINATION ${CMAKE_INSTALL_DATADIR}/forebay/plugins)

set(FOREBAY_SYCL_ROOT "$ENV{CMPLR_ROOT}" CACHE PATH "A folder with DPC++'s include/sycl and lib")
find_path(FOREBAY_SYCL_INCLUDE_DIR sycl/ext/oneapi/properties/properties.hpp
          HINTS ${FOREBAY_SYCL_ROOT}/include)
find_library(FOREBAY_SYCL_LIBRARY sycl HINTS ${FOREBAY_SYCL_ROOT}/lib)
if(FOREBAY_SYCL_INCLUDE_DIR AND FOREBAY_SYCL_LIBRARY AND FOREBAY_BUILD_PLUGINS)
  add_library(forebay_with_sycl INTERFACE)
  target_include_directories(forebay_with_sycl SYSTEM INTERFACE ${FOREBAY_SYCL_INCLUDE_DIR})
  target_link_libraries(forebay_with_sycl INTERFACE ${FOREBAY_SYCL_LIBRARY})
  forebay_plugin(forebay_sycl SOURCES sycl_module.cpp DEPS forebay_with_sycl ${CMAKE_DL_LIBS})
  set_target_properties(forebay_sycl PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS forebay_sycl DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
