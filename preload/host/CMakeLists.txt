add_library(forebay_preload_host SHARED
  bytes.cpp gate.cpp jemalloc.cpp large.cpp malloc.cpp new.cpp pool.cpp underlying.cpp)
forebay_configure_target(forebay_preload_host)
target_link_libraries(forebay_preload_host PRIVATE
  forebay forebay_tally Threads::Threads ${CMAKE_DL_LIBS})
# The compiler must not turn one of these functions into a call of another.
target_compile_options(forebay_preload_host PRIVATE -fno-builtin-malloc -fno-builtin-calloc
                       -fno-builtin-realloc -fno-builtin-free -fsized-deallocation)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(forebay_preload_host PROPERTIES LINK_DEPENDS ${exports})
# now: binding a function on its first call would enter the loader from inside malloc.
target_link_options(forebay_preload_host PRIVATE LINKER:--version-script=${exports} LINKER:-z,now)
