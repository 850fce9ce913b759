# Defines Forebay::forebay. Its dependencies are all private, so there are none to find.
include(${CMAKE_CURRENT_LIST_DIR}/ForebayTargets.cmake)
