add_subdirectory(tally)
add_subdirectory(gpu)
add_subdirectory(host)

set(targets forebay_preload forebay_preload_host forebay_interposer_host)
if(TARGET forebay_interposer)
  list(APPEND targets forebay_interposer)
endif()
set(FOREBAY_PRELOAD_TARGETS ${targets} PARENT_SCOPE)
