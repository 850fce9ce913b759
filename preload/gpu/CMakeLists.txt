add_library(forebay_preload SHARED doors.cpp)
forebay_configure_target(forebay_preload)
