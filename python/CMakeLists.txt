# The Python package's callbacks. Python's own symbols stay undefined, as in an extension module.
add_library(forebay_python MODULE glue/dlpack.c glue/numpy_handler.c)
forebay_configure_target(forebay_python)
target_link_libraries(forebay_python PRIVATE forebay)
set_target_properties(forebay_python PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)

install(TARGETS forebay_python DESTINATION lib COMPONENT python EXCLUDE_FROM_ALL)

# A wheel holds no links, so there the library has one name: libforebay.so.0.
if(SKBUILD)
  set_target_properties(forebay PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
endif()
