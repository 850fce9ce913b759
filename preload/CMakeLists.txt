add_subdirectory(tally)
add_subdirectory(gpu)
add_subdirectory(host)
